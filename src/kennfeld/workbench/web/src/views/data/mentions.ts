/** The settings whose numbers may be in a channel's unit. */

import { isTable, type Table, type Value } from "../../state/values";

/** No number depends on the text of these keys. */
const WITHOUT_NUMBERS = ["title", "description", "reason", "file", "unit", "label", "inputs", "outputs"];

/** Formulas that name the channel, and settings that are keyed by it; each with its place, in words. */
export function mentionsOf(name: string, content: Table): string[] {
  const escaped = name.replaceAll(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const asWord = new RegExp(`(?<![\\p{L}\\d_])${escaped}(?![\\p{L}\\d_])`, "iu");
  const isName = (text: string) => text.toLowerCase() === name.toLowerCase();

  function within(value: Value, path: string[]): string[] {
    const key = path.at(-1) ?? "";
    const place = path.join(" › ");
    if (path.length === 2 && path[0] === "channels" && isName(key)) return []; // the entry that is changed
    if (isName(key)) return [typeof value === "number" ? `${place}: ${value}` : place];
    if (Array.isArray(value)) return value.flatMap((item) => within(item, path));
    if (isTable(value))
      return Object.entries(value).flatMap(([inner, item]) => within(item, [...path, inner]));
    if (typeof value !== "string" || WITHOUT_NUMBERS.includes(key)) return [];
    return asWord.test(value) ? [`${place}: ${value}`] : [];
  }
  return [...new Set(within(content, []))];
}
