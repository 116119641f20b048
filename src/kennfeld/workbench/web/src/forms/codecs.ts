/** How values are shown as text and read from it. A text that cannot be read throws a `Refusal`. */
import { Refusal } from "../api/client";

export interface Codec<Value> {
  show(value: Value): string;
  parse(text: string): Value;
}

export type DecimalSign = "." | ",";

export const PLAIN_NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i;
const GROUPED_BY_POINT = /^[-+]?[1-9]\d{0,2}\.\d\d0$/;
const GROUPED_BY_COMMA = /^[-+]?[1-9]\d{0,2},\d{3}$/;

/** That of this language. Default: the user's. */
export function localDecimalSign(locale?: string): DecimalSign {
  return (1.5).toLocaleString(locale).includes(",") ? "," : ".";
}

/** Either sign may be the decimal one, unless the user's language would read it as grouping thousands. */
export function parseNumber(text: string, locale?: string): number {
  const plain = text.trim().replace("−", "-");
  const grouped = localDecimalSign(locale) === "," ? GROUPED_BY_POINT : GROUPED_BY_COMMA;
  if (grouped.test(plain)) {
    throw new Refusal(
      `“${plain}” is ambiguous. Write thousands without a separator, and decimals with a point and no final zero.`,
    );
  }
  const number = Number(plain.replace(",", "."));
  if (!PLAIN_NUMBER.test(plain) || !Number.isFinite(number)) throw new Refusal(`“${plain}” is not a number.`);
  return number;
}

function parseNumbers(text: string): number[] {
  const words = text.trim().split(/\s*;\s*|,?\s+/);
  if (words.some((word) => word.includes(",") || /\d-/.test(word))) {
    throw new Refusal("Part the numbers with spaces, such as 20 80, and write decimals with a point.");
  }
  return words.map((word) => parseNumber(word));
}

export const TEXT: Codec<string> = { show: (text) => text, parse: (text) => text };
export const NUMBER: Codec<number> = { show: String, parse: (text) => parseNumber(text) };
export const NUMBERS: Codec<number[]> = { show: (list) => [list].flat().join(" "), parse: parseNumbers };

/** A channel's name as a formula needs it. */
export function asOperand(name: string): string {
  return /^[\p{L}_][\p{L}\d_]*$/u.test(name) ? name : `\`${name}\``;
}
