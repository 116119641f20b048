// Cells as a spreadsheet writes and reads them: tabs between the columns, and a line for each row.

import { Refusal } from "../../api/client";
import { type DecimalSign, PLAIN_NUMBER } from "../../forms/codecs";
import { filled, type Grid, type NewValues, sizeOf } from "./operations";
import { cellAt, type Region } from "./selection";

// One separator before three digits, as in 1,250: it may group thousands, or be the decimal sign.
const AMBIGUOUS = /^[-+]?[1-9]\d{0,2}[.,]\d{3}$/;
// Groups of thousands that cannot be anything else: before another decimal sign, or parted by spaces.
const GROUPED = /^([-+]?[1-9]\d{0,2}(?:([.,])\d{3})+)(?!\2)([.,]\d+)$/;
const SPACED = /^[-+]?[1-9]\d{0,2}(?:[ \u00a0\u202f'’]\d{3})+(?:[.,]\d+)?$/;

/** The word without separators of thousands, where they can be nothing else. */
function ungrouped(word: string): string {
  const text = word.trim().replace("−", "-");
  if (SPACED.test(text)) return text.replace(/[^-+\d.,]/g, "");
  const [, whole, , decimals] = GROUPED.exec(text) ?? [];
  return whole === undefined ? text : whole.replace(/[.,]/g, "") + decimals;
}

function signIn(word: string): DecimalSign | null {
  if (word.includes(",")) return ",";
  return word.includes(".") ? "." : null;
}

/** The sign that the unambiguous numbers use; the browser's own if there are none. */
function decimalSignOf(words: string[], local: DecimalSign): DecimalSign {
  const clear = words.map(ungrouped).filter((word) => PLAIN_NUMBER.test(word) && !AMBIGUOUS.test(word));
  const withComma = clear.find((word) => signIn(word) === ",");
  const withPoint = clear.find((word) => signIn(word) === ".");
  if (withComma && withPoint) {
    throw new Refusal(`"${withComma}" and "${withPoint}" have different decimal signs; use one.`);
  }
  return signIn(withComma ?? withPoint ?? "") ?? local;
}

function numberIn(word: string, sign: DecimalSign, place: string): number {
  const text = ungrouped(word);
  if (text === "") throw new Refusal(`${place}there is no number.`);
  const value = Number(text.replace(",", "."));
  if (!PLAIN_NUMBER.test(text) || !Number.isFinite(value)) {
    throw new Refusal(`${place}"${word.trim()}" is not a number.`);
  }
  if (AMBIGUOUS.test(text) && signIn(text) !== sign) {
    const thousands = text.replace(/[.,]/, "");
    const decimals = text.replace(/[.,]/, sign);
    throw new Refusal(`${place}"${text}" is ambiguous; write ${thousands} or ${decimals}.`);
  }
  return value;
}

/** One number that was typed. */
export function typedNumber(text: string, local: DecimalSign): number {
  return numberIn(text, decimalSignOf([text], local), "");
}

/**
 * The cells that pasted text gives. One number fills the region, and a block starts at its top left.
 * A block with breakpoints above and beside it, as calibration tools copy it, goes where those say.
 */
export function pasted(text: string, grid: Grid, region: Region, local: DecimalSign): NewValues {
  const words = text
    .replace(/[\r\n]+$/, "")
    .split(/\r\n|\r|\n/)
    .map((line) => line.split("\t"));
  const width = words[0]?.length ?? 0;
  const ragged = words.findIndex((row) => row.length !== width);
  if (ragged >= 0) {
    throw new Refusal(`Row ${ragged + 1} of what was pasted is not as long as the first.`);
  }
  const sign = decimalSignOf(words.flat(), local);
  const read = (row: number, column: number) => {
    const place = `Row ${row + 1}, column ${column + 1} of what was pasted: `;
    return numberIn(words[row]?.[column] ?? "", sign, place);
  };
  if (words.length === 1 && width === 1) return filled(grid, region, read(0, 0));

  const size = sizeOf(grid);
  const corner = ungrouped(words[0]?.[0] ?? "");
  const hasBreakpoints = words.length > 1 && width > 1 && grid.y.length > 0 && !PLAIN_NUMBER.test(corner);
  const fits = region.top + words.length <= size.rows && region.left + width <= size.columns;
  if (!hasBreakpoints && !fits) {
    const room = `${size.rows - region.top} by ${size.columns - region.left}`;
    throw new Refusal(
      `${words.length} rows by ${width} columns do not fit from the selected cell, where there is room for ${room}.`,
    );
  }

  const values: NewValues = new Map();
  const first = hasBreakpoints ? 1 : 0;
  for (let row = first; row < words.length; row++) {
    for (let column = first; column < width; column++) {
      const place = hasBreakpoints
        ? { row: positionOf(read(row, 0), grid.y, "y"), column: positionOf(read(0, column), grid.x, "x") }
        : { row: region.top + row, column: region.left + column };
      values.set(cellAt(place, size), read(row, column));
    }
  }
  return values;
}

function positionOf(breakpoint: number, axis: number[], letter: string): number {
  const position = axis.findIndex((own) => Math.abs(own - breakpoint) <= 1e-9 * Math.abs(own));
  if (position < 0) {
    throw new Refusal(
      `What was pasted starts without a number, so its first row and column count as breakpoints. But ${breakpoint} is none of the ${letter} axis.`,
    );
  }
  return position;
}

/** The region's numbers, with the decimal sign that the user's spreadsheet expects. Gaps stay empty. */
export function copied(values: (number | null)[], grid: Grid, region: Region, local: DecimalSign): string {
  const lines: string[] = [];
  for (let row = region.top; row <= region.bottom; row++) {
    const first = cellAt({ row, column: region.left }, sizeOf(grid));
    const cells = values.slice(first, first + region.right - region.left + 1);
    lines.push(cells.map((value) => (value === null ? "" : String(value).replace(".", local))).join("\t"));
  }
  return lines.map((line) => `${line}\r\n`).join("");
}
