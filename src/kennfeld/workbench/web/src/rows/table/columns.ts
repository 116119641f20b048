/** Where the columns of a wide table lie. Column 0 holds the rows' numbers, and does not scroll. */

const NUMBER_WIDTH = 76;
const MIN_WIDTH = 104;
const MAX_WIDTH = 260;
const PIXELS_PER_LETTER = 8;
const PADDING = 18;

export interface Place {
  readonly left: number;
  readonly width: number;
}

/** Each column is as wide as its name, within limits. */
export function placesOf(names: readonly string[]): Place[] {
  const places = [{ left: 0, width: NUMBER_WIDTH }];
  let left = NUMBER_WIDTH;
  for (const name of names) {
    const width = Math.min(Math.max(name.length * PIXELS_PER_LETTER + PADDING, MIN_WIDTH), MAX_WIDTH);
    places.push({ left, width });
    left += width;
  }
  return places;
}

export function fullWidthOf(places: readonly Place[]): number {
  return places.reduce((sum, { width }) => sum + width, 0);
}

/** The columns that are at least partly in view. */
export function visibleColumns(places: readonly Place[], scrollLeft: number, viewWidth: number): number[] {
  return places.flatMap(({ left, width }, column) => {
    const isInView = left + width > scrollLeft + NUMBER_WIDTH && left < scrollLeft + viewWidth;
    return column === 0 || isInView ? [column] : [];
  });
}

/** The nearest scroll position at which the whole column is in view. */
export function scrollLeftToShow({ left, width }: Place, scrollLeft: number, viewWidth: number): number {
  return Math.min(Math.max(scrollLeft, left + width - viewWidth), left - NUMBER_WIDTH);
}
