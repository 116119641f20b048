// Arithmetic on a region of a table. Each operation gives the new values by cell, and changes nothing.
// The server then rounds them to what the ECU can store.

import { cellAt, type Place, placesIn, type Region, type Size } from "./selection";

/** A curve has no y, and a scalar neither x nor y. */
export interface Grid {
  x: number[];
  y: number[];
  values: number[];
}

export type NewValues = Map<number, number>;

export type Direction = "x" | "y" | "both";

export function sizeOf(grid: Grid): Size {
  return { rows: Math.max(grid.y.length, 1), columns: Math.max(grid.x.length, 1) };
}

function valueAt(grid: Grid, place: Place): number {
  return grid.values[cellAt(place, sizeOf(grid))] ?? Number.NaN;
}

function mapped(grid: Grid, region: Region, newValue: (place: Place) => number): NewValues {
  return new Map(placesIn(region).map((place) => [cellAt(place, sizeOf(grid)), newValue(place)]));
}

export function filled(grid: Grid, region: Region, value: number): NewValues {
  return mapped(grid, region, () => value);
}

export function added(grid: Grid, region: Region, amount: number): NewValues {
  return mapped(grid, region, (place) => valueAt(grid, place) + amount);
}

export function multiplied(grid: Grid, region: Region, factor: number): NewValues {
  return mapped(grid, region, (place) => valueAt(grid, place) * factor);
}

/** How far the breakpoint `at` lies from `from` towards `to`, between 0 and 1. */
function share(axis: number[], from: number, at: number, to: number): number {
  const [first = 0, own = 0, last = 0] = [axis[from], axis[at], axis[to]];
  return first === last ? 0 : (own - first) / (last - first);
}

function between(first: number, last: number, shareOfLast: number): number {
  return first * (1 - shareOfLast) + last * shareOfLast;
}

/**
 * Straight lines in the axes' own units: between the ends of each row ("x"), between those of each
 * column ("y"), or bilinear between the region's four corners.
 */
export function interpolated(grid: Grid, region: Region, direction: Direction): NewValues {
  const { top, left, bottom, right } = region;
  const across = (row: number, column: number) =>
    between(
      valueAt(grid, { row, column: left }),
      valueAt(grid, { row, column: right }),
      share(grid.x, left, column, right),
    );
  return mapped(grid, region, ({ row, column }) => {
    const down = share(grid.y, top, row, bottom);
    if (direction === "x") return across(row, column);
    if (direction === "both") return between(across(top, column), across(bottom, column), down);
    return between(valueAt(grid, { row: top, column }), valueAt(grid, { row: bottom, column }), down);
  });
}

/**
 * Each cell moves halfway to the straight line between its two neighbours, averaged over x and y.
 * On an even axis that is the filter 1-2-1. A plane stays as it is, also on uneven breakpoints, and
 * so a cell at the table's edge is smoothed only along that edge.
 */
export function smoothed(grid: Grid, region: Region): NewValues {
  const size = sizeOf(grid);
  return mapped(grid, region, ({ row, column }) => {
    const lines: number[] = [];
    if (0 < column && column < size.columns - 1) {
      const before = valueAt(grid, { row, column: column - 1 });
      const after = valueAt(grid, { row, column: column + 1 });
      lines.push(between(before, after, share(grid.x, column - 1, column, column + 1)));
    }
    if (0 < row && row < size.rows - 1) {
      const before = valueAt(grid, { row: row - 1, column });
      const after = valueAt(grid, { row: row + 1, column });
      lines.push(between(before, after, share(grid.y, row - 1, row, row + 1)));
    }
    const own = valueAt(grid, { row, column });
    if (lines.length === 0) return own;
    const onLines = lines.reduce((sum, value) => sum + value) / lines.length;
    return (own + onLines) / 2;
  });
}
