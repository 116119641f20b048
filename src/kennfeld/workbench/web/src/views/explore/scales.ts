/** The scales of the intersection plots. */

import { withoutNoise } from "../../components/numbers";
import { type Range, shareOf, ticksOf } from "../../components/scale";

/** A tick this near to an end, as a share of the range, would collide with the next plot's. */
const TICK_MARGIN = 0.06;
/** Room above and below the curves, as a share of their extent. */
const PADDING = 0.14;

/** The ticks of a plot that has neighbours. */
export function innerTicksOf(range: Range, wanted: number): number[] {
  return ticksOf(range, wanted).filter((tick) => Math.abs(shareOf(tick, range) - 0.5) < 0.5 - TICK_MARGIN);
}

/** The range that holds these values, and those limits that are no further away than the values' spread. */
export function extentOf(values: (number | null)[], limits: number[]): Range {
  const finite = values.filter((value) => value !== null);
  if (finite.length === 0) return { low: 0, high: 0 };
  const low = Math.min(...finite);
  const high = Math.max(...finite);
  const spread = high - low;
  const near = limits.filter((limit) => limit >= low - spread && limit <= high + spread);
  return { low: Math.min(low, ...near), high: Math.max(high, ...near) };
}

/** The scale for an extent: `current` while the extent fits and fills half of it, so that plots rarely jump. */
export function scaleFor(extent: Range, current?: Range): Range {
  const spread = extent.high - extent.low;
  if (current) {
    const fits = extent.low >= current.low && extent.high <= current.high;
    if (fits && spread > (current.high - current.low) / 2) return current;
  }
  const room = spread > 0 ? PADDING * spread : 1;
  return { low: extent.low - room, high: extent.high + room };
}

/** The power of ten by which a drag or an arrow key moves an input: 150 to 1,500 steps over its range. */
function stepOf({ low, high }: Range): number {
  return 10 ** Math.floor(Math.log10((high - low) / 150));
}

/** The nearest multiple of the input's step, within its range. */
export function snapped(value: number, range: Range): number {
  const step = stepOf(range);
  const rounded = withoutNoise(Math.round(value / step) * step);
  return Math.min(range.high, Math.max(range.low, rounded));
}
