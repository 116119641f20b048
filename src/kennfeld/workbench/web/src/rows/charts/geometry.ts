/** Finding and thinning points. No function here drops a point that would be seen. */

import type { Axes, Range, Scale } from "../../components/scale";

export interface Points {
  readonly x: ArrayLike<number>;
  readonly y: ArrayLike<number>;
}

export interface Pixel {
  readonly x: number;
  readonly y: number;
}

/** A rectangle in the units of the axes. */
export interface Box {
  readonly x: Range;
  readonly y: Range;
}

const MAX_PICK_DISTANCE = 12;

export function positionsWithin({ x, y }: Points, box: Box): number[] {
  const positions: number[] = [];
  for (let position = 0; position < x.length; position++) {
    if (isWithin(x[position], box.x) && isWithin(y[position], box.y)) {
      positions.push(position);
    }
  }
  return positions;
}

function isWithin(value: number | undefined, { low, high }: Range): boolean {
  return value !== undefined && value >= low && value <= high;
}

/** The position of the point that lies nearest to the pixel; null if none is close. */
export function nearestPosition({ x, y }: Points, axes: Axes, pixel: Pixel): number | null {
  let nearest: number | null = null;
  let minSquaredDistance = MAX_PICK_DISTANCE ** 2;
  for (let position = 0; position < x.length; position++) {
    const across = axes.x.pixel(x[position] ?? Number.NaN) - pixel.x;
    const down = axes.y.pixel(y[position] ?? Number.NaN) - pixel.y;
    const squaredDistance = across * across + down * down;
    if (squaredDistance < minSquaredDistance) {
      minSquaredDistance = squaredDistance;
      nearest = position;
    }
  }
  return nearest;
}

/**
 * Where to draw markers: one for each square of `cell` pixels that holds a point. So the work of drawing is
 * bounded by the chart's size, and a point that lies alone is always among them.
 */
export function distinctPixels(
  { x, y }: Points,
  axes: Axes,
  cell: number,
  only?: ArrayLike<number>,
): Pixel[] {
  const columns = Math.ceil(axes.x.end / cell) + 1;
  const isTaken = new Uint8Array(columns * (Math.ceil(axes.y.start / cell) + 1));
  const pixels: Pixel[] = [];
  for (let position = 0; position < x.length; position++) {
    if (only && !only[position]) {
      continue;
    }
    const across = axes.x.pixel(x[position] ?? Number.NaN);
    const down = axes.y.pixel(y[position] ?? Number.NaN);
    const isInView =
      across >= axes.x.start && across <= axes.x.end && down >= axes.y.end && down <= axes.y.start;
    if (!isInView) {
      continue;
    }
    const square = Math.floor(down / cell) * columns + Math.floor(across / cell);
    if (!isTaken[square]) {
      isTaken[square] = 1;
      pixels.push({ x: across, y: down });
    }
  }
  return pixels;
}

/** The first position at which the ascending values are at least `value`. */
export function firstAtLeast(values: ArrayLike<number>, value: number): number {
  let low = 0;
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((values[middle] ?? 0) < value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/** The positions of the ascending times that lie within the range. */
export function positionsBetween(times: ArrayLike<number>, { low, high }: Range) {
  let end = firstAtLeast(times, high);
  while (times[end] === high) {
    end++;
  }
  return { first: firstAtLeast(times, low), end };
}

/** The values of a trace within one column of pixels. */
interface PixelColumn {
  readonly x: number;
  readonly first: number;
  low: number;
  high: number;
  last: number;
}

/**
 * A trace over ascending times, as lines with at most four corners in each column of pixels: its first,
 * lowest, highest and last value. That looks the same as the whole trace, and keeps every spike.
 * A missing value is a moment without a reading, and is bridged. A row that `only` leaves out ends a line.
 */
export function traceLines({ x, y }: Points, axes: Axes, only?: ArrayLike<number>): Pixel[][] {
  const visible = positionsBetween(x, axes.x.range);
  // One more row on each side lets the line reach the edges.
  const end = Math.min(visible.end + 1, x.length);
  let columns: PixelColumn[] = [];
  const lines = [columns];
  for (let position = Math.max(visible.first - 1, 0); position < end; position++) {
    if (only && !only[position]) {
      if (columns.length > 0) {
        columns = [];
        lines.push(columns);
      }
      continue;
    }
    const value = y[position] ?? Number.NaN;
    if (Number.isNaN(value)) {
      continue;
    }
    const across = Math.round(axes.x.pixel(x[position] ?? 0));
    const column = columns.at(-1);
    if (column?.x === across) {
      column.low = Math.min(column.low, value);
      column.high = Math.max(column.high, value);
      column.last = value;
    } else {
      columns.push({ x: across, first: value, low: value, high: value, last: value });
    }
  }
  const cornersOf = ({ x, first, low, high, last }: PixelColumn) =>
    [first, low, high, last].map((value) => ({ x, y: axes.y.pixel(value) }));
  return lines.filter((line) => line.length > 0).map((line) => line.flatMap(cornersOf));
}

/** The range between two pixels of a scale, whichever comes first. */
export function rangeBetween(scale: Scale, one: number, other: number): Range {
  const values = [scale.value(one), scale.value(other)];
  return { low: Math.min(...values), high: Math.max(...values) };
}
