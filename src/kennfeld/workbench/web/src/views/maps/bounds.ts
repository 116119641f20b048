// The number in a limit such as "cycle_mean(nox) <= 20", so that it can be moved without retyping.

// Everything up to the last relation; a plain number; and any unit after it.
const LAST_BOUND = /^(.*[<>]=?\s*)(-?\d+(?:\.\d+)?)(\s*|\s+[A-Za-z%°µ]\S*|\s*\[[^\]]*\])$/;

const STEP_SHARE = 0.05;

export function hasBound(limit: string): boolean {
  return LAST_BOUND.test(limit);
}

/** The limit with its bound one step higher (+1) or lower (-1). */
export function withMovedBound(limit: string, direction: 1 | -1): string {
  const [, before, number, after] = LAST_BOUND.exec(limit) ?? [];
  if (number === undefined) return limit;
  const bound = Number(number);
  const step = stepFor(bound, direction);
  return `${before}${Number((bound + direction * step).toPrecision(12))}${after}`;
}

/**
 * 5% of the power of ten at or below the bound's size. Going towards zero from a power of ten takes
 * the finer step below it, so that a step down and a step up lead back to the same bound.
 */
function stepFor(bound: number, direction: 1 | -1): number {
  if (bound === 0) return 0.1;
  const exponent = Math.log10(Math.abs(bound));
  const isTowardsZero = Math.sign(bound) !== direction;
  return STEP_SHARE * 10 ** (isTowardsZero ? Math.ceil(exponent) - 1 : Math.floor(exponent));
}
