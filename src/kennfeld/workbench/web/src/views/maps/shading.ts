// How a table's numbers are written and shaded.

import { shown } from "../../components/numbers";

const MAX_DECIMALS = 5;
const SIGNIFICANT_DIGITS = 5;

export function signed(value: number, digits = 3): string {
  return value > 0 ? `+${shown(value, digits)}` : shown(value, digits);
}

/** The same decimals in every cell: as few as show all exactly, or else five digits of the largest. */
export function decimalsFor(values: (number | null)[]): number {
  const numbers = values.filter((value) => value !== null);
  for (let decimals = 0; decimals <= MAX_DECIMALS; decimals++) {
    if (numbers.every((value) => Number(value.toFixed(decimals)) === value)) return decimals;
  }
  const largest = Math.max(...numbers.map(Math.abs));
  return Math.min(20, Math.max(0, SIGNIFICANT_DIGITS - 1 - Math.floor(Math.log10(largest))));
}

/** The second less the first, without the round-off of that subtraction. */
export function differences(before: number[], after: number[]): number[] {
  const size = Math.max(...before.map(Math.abs), ...after.map(Math.abs)) || 1;
  const decimals = Math.min(100, Math.max(0, 11 - Math.floor(Math.log10(size))));
  return after.map((value, cell) => Number((value - (before[cell] ?? 0)).toFixed(decimals)) + 0);
}

/** For each value its strength of colour: from 0 to 1, or from -1 to 1 around zero if it is a change. */
export function strengths(values: (number | null)[], isChange: boolean): number[] {
  const numbers = values.filter((value) => value !== null);
  const low = Math.min(...numbers);
  const high = Math.max(...numbers);
  return values.map((value) => {
    if (value === null) return 0;
    if (isChange) return value / (Math.max(-low, high) || 1);
    return (value - low) / (high - low || 1);
  });
}
