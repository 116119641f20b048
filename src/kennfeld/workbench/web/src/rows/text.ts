/** Numbers and channels as the tables and plots of rows write them. */

export interface Quantity {
  readonly name: string;
  readonly unit: string;
}

export function header({ name, unit }: Quantity): string {
  return unit ? `${name} [${unit}]` : name;
}

/** Rounded to so many digits, but never within its whole part. A missing value is a dash. */
export function rounded(value: number | null | undefined, digits = 4): string {
  if (value === null || value === undefined || Number.isNaN(value)) {
    return "–";
  }
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) {
    return Number(value.toPrecision(digits)).toExponential();
  }
  if (size >= 10 ** digits) {
    return value.toFixed(0);
  }
  return String(Number(value.toPrecision(digits)));
}

export function withUnit(value: number | null | undefined, unit: string, digits = 4): string {
  return `${rounded(value, digits)} ${unit}`.trim();
}

/** Such as "1 row" or "12,000 rows". */
export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
