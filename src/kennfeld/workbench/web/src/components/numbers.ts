/** Numbers and names as the page shows them. */

export interface Quantity {
  readonly name: string;
  readonly unit: string;
}

/** A number to so many significant digits, and a dash where there is none. */
export function shown(value: number | null | undefined, digits = 4): string {
  if (value === null || value === undefined || Number.isNaN(value)) return "–";
  const isLarge = Math.abs(value) >= 10 ** digits;
  return String(Number(isLarge ? value.toFixed(0) : value.toPrecision(digits)));
}

/** A channel's name with its unit, as in "speed [rpm]". */
export function withUnit({ name, unit }: Quantity): string {
  return unit ? `${name} [${unit}]` : name;
}

/** Such as "20.3 g/kWh". A pure number has the unit "-", which would read as a sign. */
export function amountOf(value: number | null | undefined, unit: string, digits = 4): string {
  return `${shown(value, digits)} ${unit === "-" ? "" : unit}`.trim();
}

/** Such as "1 row" or "12,000 rows". */
export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** Without the rounding errors of arithmetic: 0.30000000000000004 becomes 0.3. */
export function withoutNoise(value: number): number {
  return Number(value.toPrecision(14));
}
