/** Sorting the rows of a table. */

export type Column = Float64Array | readonly string[];

export interface Sorting {
  readonly column: number;
  readonly isDescending: boolean;
}

/** A click on a column sorts it upwards, then downwards, and then not at all. */
export function nextSorting(sorting: Sorting | null, column: number): Sorting | null {
  if (sorting?.column !== column) {
    return { column, isDescending: false };
  }
  return sorting.isDescending ? null : { column, isDescending: true };
}

/** The positions of the rows in sorted order. Equal cells keep their order, and missing ones come last. */
export function sortedPositions(column: Column, isDescending: boolean): Uint32Array {
  const keys = column instanceof Float64Array ? column : ranksOf(column);
  const known: number[] = [];
  const missing: number[] = [];
  keys.forEach((key, position) => {
    (Number.isNaN(key) ? missing : known).push(position);
  });
  const sign = isDescending ? -1 : 1;
  known.sort((a, b) => sign * ((keys[a] ?? 0) - (keys[b] ?? 0)));
  return Uint32Array.from(known.concat(missing));
}

/** Each text's place in the alphabet, with "run 2" before "run 10". An empty one has none. */
function ranksOf(texts: readonly string[]): Float64Array {
  const collator = new Intl.Collator("en", { numeric: true });
  const distinct = [...new Set(texts)].filter((text) => text !== "").sort(collator.compare);
  const ranks = new Map(distinct.map((text, rank) => [text, rank]));
  return Float64Array.from(texts, (text) => ranks.get(text) ?? Number.NaN);
}
