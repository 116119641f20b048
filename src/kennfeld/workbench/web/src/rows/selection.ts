/** The one selection that the table and all plots share. It names rows by their numbers. */

/** Seconds on the clock of the log at this position. */
export interface Stretch {
  readonly log: number;
  readonly start: number;
  readonly end: number;
}

export interface Selection {
  readonly rows: ReadonlySet<number>;
  /** Set if the rows were chosen as a stretch of time, which is then what an exclusion names. */
  readonly stretch: Stretch | null;
}

export const NOTHING: Selection = { rows: new Set(), stretch: null };

/** In place of a row's number, for a row of a log that the study does not use. */
export const UNUSED = 0;

export function selectionOf(rows: Iterable<number>): Selection {
  return { rows: new Set(rows), stretch: null };
}

/** Adds the rows; or removes them, if all of them are selected already. */
export function toggled(selection: Selection, rows: readonly number[]): Selection {
  const result = new Set(selection.rows);
  const areAllSelected = rows.every((row) => result.has(row));
  for (const row of rows) {
    if (areAllSelected) {
      result.delete(row);
    } else {
      result.add(row);
    }
  }
  return { rows: result, stretch: null };
}

/** What a click or a drag makes of the selection: with Shift or Ctrl, it changes the one there is. */
export function picked(selection: Selection, rows: readonly number[], extend: boolean): Selection {
  return extend ? toggled(selection, rows) : selectionOf(rows);
}

/** The stretch, with the study's rows that lie in it. `usedAs` has their number for each second. */
export function selectionOfStretch(
  stretch: Stretch,
  seconds: ArrayLike<number>,
  usedAs: ArrayLike<number>,
): Selection {
  const rows = new Set<number>();
  for (let position = 0; position < seconds.length; position++) {
    const time = seconds[position] ?? Number.NaN;
    if (time >= stretch.start && time <= stretch.end) {
      rows.add(usedAs[position] ?? UNUSED);
    }
  }
  rows.delete(UNUSED);
  return { rows, stretch };
}

/** 1 for each of these rows that is selected, and 0 for the others. */
export function selectedFlags(selection: Selection, rows: ArrayLike<number>): Uint8Array {
  const flags = new Uint8Array(rows.length);
  if (selection.rows.size > 0) {
    for (let position = 0; position < rows.length; position++) {
      flags[position] = selection.rows.has(rows[position] ?? UNUSED) ? 1 : 0;
    }
  }
  return flags;
}

/** Row numbers for a sentence, such as "3, 5 to 9 and 12 more". */
export function listRows(rows: Iterable<number>, maxRuns = 4): string {
  const sorted = [...rows].sort((a, b) => a - b);
  const runs: { first: number; last: number }[] = [];
  for (const row of sorted) {
    const run = runs.at(-1);
    if (run && row <= run.last + 1) {
      run.last = row;
    } else {
      runs.push({ first: row, last: row });
    }
  }
  const shown = runs.slice(0, maxRuns);
  const text = shown
    .map(({ first, last }) => (first === last ? `${first}` : `${first} to ${last}`))
    .join(", ");
  const lastShown = shown.at(-1)?.last ?? 0;
  const others = sorted.filter((row) => row > lastShown).length;
  return others > 0 ? `${text} and ${others.toLocaleString("en")} more` : text;
}
