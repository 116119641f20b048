/**
 * Which rows of a long table are in view.
 *
 * Browsers cannot lay out an element of more than about 17 million pixels. A table that would be higher
 * gets a shorter scroll range, in which a pixel stands for more than a pixel of the table.
 */

export const ROW_HEIGHT = 24;
const MAX_SCROLL_RANGE = 8_000_000;

interface Viewport {
  /** The rows of the table. */
  readonly count: number;
  /** The pixels that are free for rows. */
  readonly height: number;
}

interface VisibleRows {
  readonly first: number;
  /** One beyond the last. */
  readonly end: number;
  /** How many pixels of the first row lie above the viewport. */
  readonly hidden: number;
}

/** The pixels of the table that do not fit. */
function overflow({ count, height }: Viewport): number {
  return Math.max(count * ROW_HEIGHT - height, 0);
}

export function scrollRange(viewport: Viewport): number {
  return Math.min(overflow(viewport), MAX_SCROLL_RANGE);
}

/** Pixels of the table for each pixel that is scrolled. */
function gearing(viewport: Viewport): number {
  return Math.max(overflow(viewport) / MAX_SCROLL_RANGE, 1);
}

/** The scroll position may be left from a longer table, so it is limited first. */
function tableOffset(viewport: Viewport, scrollTop: number): number {
  return Math.min(Math.max(scrollTop, 0) * gearing(viewport), overflow(viewport));
}

export function visibleRows(viewport: Viewport, scrollTop: number): VisibleRows {
  const offset = tableOffset(viewport, scrollTop);
  const first = Math.floor(offset / ROW_HEIGHT);
  const end = Math.min(Math.ceil((offset + viewport.height) / ROW_HEIGHT), viewport.count);
  return { first, end, hidden: offset - first * ROW_HEIGHT };
}

/** The nearest scroll position at which the whole row is in view. */
export function scrollTopToShow(viewport: Viewport, scrollTop: number, row: number): number {
  const offset = tableOffset(viewport, scrollTop);
  const top = row * ROW_HEIGHT;
  if (top < offset) {
    return Math.floor(top / gearing(viewport));
  }
  const offsetWithRowAtBottom = top + ROW_HEIGHT - viewport.height;
  if (offsetWithRowAtBottom > offset) {
    return Math.ceil(offsetWithRowAtBottom / gearing(viewport));
  }
  return scrollTop;
}
