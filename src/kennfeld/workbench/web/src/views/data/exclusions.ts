/** The entries of `exclude`, as the study file has them. */

import { shown } from "../../components/numbers";
import type { Range } from "../../components/scale";
import { listRows } from "../../rows/selection";

/** A bare number is short for one row. */
export type Exclusion =
  | number
  | {
      readonly file?: string;
      readonly rows?: readonly number[];
      readonly seconds?: readonly number[];
      readonly reason?: string;
    };

/** What the entry leaves out, such as "Rows 3 to 5 of day2.csv". */
export function subjectOf(entry: Exclusion): string {
  if (typeof entry !== "object") {
    return `Row ${entry}`;
  }
  const place = entry.file ? ` of ${entry.file}` : "";
  if (entry.seconds) {
    return `${shown(entry.seconds[0], 13)} s to ${shown(entry.seconds[1], 13)} s${place}`;
  }
  const rows = entry.rows ?? [];
  return `${rows.length === 1 ? "Row" : "Rows"} ${listRows(rows)}${place}`;
}

export function reasonOf(entry: Exclusion): string {
  return typeof entry === "object" ? (entry.reason ?? "") : "";
}

/** The entries without the first that equals this one. Its position may have changed since it was shown. */
export function without(entries: readonly Exclusion[], entry: Exclusion): Exclusion[] {
  const position = entries.findIndex((other) => JSON.stringify(other) === JSON.stringify(entry));
  return entries.filter((_, at) => at !== position);
}

/** The excluded times of the log with this path. An entry may give more of the path than is needed. */
export function stretchesOf(entries: readonly Exclusion[], path: string): Range[] {
  return entries.flatMap((entry) => {
    if (typeof entry !== "object" || !entry.seconds) {
      return [];
    }
    const file = entry.file?.replaceAll("\\", "/") ?? path;
    const [low = 0, high = 0] = entry.seconds;
    return `/${file}`.endsWith(`/${path}`) || `/${path}`.endsWith(`/${file}`) ? [{ low, high }] : [];
  });
}
