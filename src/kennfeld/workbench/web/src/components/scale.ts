/** The axes of a chart: their ranges, their ticks, and the step from values to pixels. */

import { withoutNoise } from "./numbers";

export interface Range {
  readonly low: number;
  readonly high: number;
}

/** The range of all values that are not missing, with this share of it added at each end. */
export function rangeOf(columns: readonly ArrayLike<number>[], margin = 0.05): Range {
  let low = Number.POSITIVE_INFINITY;
  let high = Number.NEGATIVE_INFINITY;
  for (const values of columns) {
    for (let position = 0; position < values.length; position++) {
      const value = values[position] ?? Number.NaN;
      if (value < low) {
        low = value;
      }
      if (value > high) {
        high = value;
      }
    }
  }
  if (low > high) {
    return { low: 0, high: 1 };
  }
  if (low === high) {
    const half = Math.abs(low) / 10 || 1;
    return { low: low - half, high: high + half };
  }
  const added = (high - low) * margin;
  return { low: low - added, high: high + added };
}

/** Where a value lies in a range: 0 at its low end, and 1 at its high end. */
export function shareOf(value: number, { low, high }: Range): number {
  return (value - low) / (high - low);
}

/** About `wanted` round values within the range, and at least two, so that the scale can be read. */
export function ticksOf(range: Range, wanted: number): number[] {
  const ticks = roundValues(range, Math.max(wanted, 2));
  return ticks.length >= 2 ? ticks : roundValues(range, 4);
}

/** At steps of 1, 2 or 5 times a power of ten. */
function roundValues({ low, high }: Range, wanted: number): number[] {
  const roughStep = (high - low) / wanted;
  const power = 10 ** Math.floor(Math.log10(roughStep));
  const factor = [1, 2, 5].find((candidate) => candidate * power * 1.3 >= roughStep) ?? 10;
  const step = factor * power;
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, offset) => withoutNoise((first + offset) * step));
}

/** A linear map from a range of values to the pixels from `start` to `end`. */
export class Scale {
  private readonly pixelsPerUnit: number;

  constructor(
    readonly range: Range,
    readonly start: number,
    readonly end: number,
  ) {
    this.pixelsPerUnit = (end - start) / (range.high - range.low);
  }

  pixel(value: number): number {
    return this.start + (value - this.range.low) * this.pixelsPerUnit;
  }

  value(pixel: number): number {
    return this.range.low + (pixel - this.start) / this.pixelsPerUnit;
  }
}

/** The two scales of a chart. */
export interface Axes {
  readonly x: Scale;
  readonly y: Scale;
}
