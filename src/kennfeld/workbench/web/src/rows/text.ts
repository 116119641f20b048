/** Numbers and channels as the tables and plots of rows write them. */

import { shown } from "../components/numbers";

export interface Quantity {
  readonly name: string;
  readonly unit: string;
}

/** Such as "20.3 g/kWh". */
export function amountOf(value: number | null | undefined, unit: string, digits = 4): string {
  return `${shown(value, digits)} ${unit}`.trim();
}

/** Such as "1 row" or "12,000 rows". */
export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
