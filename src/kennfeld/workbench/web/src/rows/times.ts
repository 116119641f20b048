/** Stretches of time in a log or a trip. */

import type { Range } from "../components/scale";
import { type Selection, selectedFlags } from "./selection";

/** The times of each run of flagged rows. */
function flaggedTimes(seconds: ArrayLike<number>, flags: ArrayLike<number>): Range[] {
  const runs: Range[] = [];
  let first = 0;
  for (let position = 0; position < flags.length; position++) {
    if (!flags[position]) {
      first = position + 1;
    } else if (!flags[position + 1]) {
      runs.push({ low: seconds[first] ?? 0, high: seconds[position] ?? 0 });
    }
  }
  return runs;
}

/** What to shade in the log at this position: the selected stretch, or the times of the selected rows. */
export function selectedTimes(
  selection: Selection,
  log: number | null,
  seconds: ArrayLike<number>,
  usedAs: ArrayLike<number>,
): Range[] {
  const { stretch } = selection;
  if (stretch) {
    return stretch.log === log ? [{ low: stretch.start, high: stretch.end }] : [];
  }
  return flaggedTimes(seconds, selectedFlags(selection, usedAs));
}

/** A view of this length about this centre, moved or cut so that it lies within the whole. */
export function viewAbout(centre: number, length: number, whole: Range): Range {
  if (length >= whole.high - whole.low) {
    return whole;
  }
  const low = Math.min(Math.max(centre - length / 2, whole.low), whole.high - length);
  return { low, high: low + length };
}
