/** Numbers and names as the page shows them. */

/** A number to so many significant digits, and a dash where there is none. */
export function shown(value: number | null | undefined, digits = 4): string {
  if (value === null || value === undefined || Number.isNaN(value)) return "–";
  const isLarge = Math.abs(value) >= 10 ** digits;
  return String(Number(isLarge ? value.toFixed(0) : value.toPrecision(digits)));
}

/** A channel's name with its unit, as in "speed [rpm]". */
export function withUnit({ name, unit }: { name: string; unit: string }): string {
  return unit ? `${name} [${unit}]` : name;
}
