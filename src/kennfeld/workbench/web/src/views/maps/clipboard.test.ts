import { expect, test } from "vitest";
import type { DecimalSign } from "../../forms/codecs";
import { copied, pasted, typedNumber } from "./clipboard";

const grid = { x: [1000, 2000, 3000], y: [0.4, 0.8], values: [1, 2, 3, 4.5, 5, 6] };
const first = { top: 0, left: 0, bottom: 0, right: 0 };
const paste = (text: string, local: DecimalSign = ".") => [...pasted(text, grid, first, local).values()];

test("a block as Excel writes it goes to the top left of the selection", () => {
  const values = pasted("1\t-2.5\r\n3E-1\t4\r\n", grid, { ...first, left: 1, right: 1 }, ".");
  expect(Object.fromEntries(values)).toEqual({ 1: 1, 2: -2.5, 4: 0.3, 5: 4 });
});

test("one number fills the selection", () => {
  expect([...pasted("7\r\n", grid, { ...first, bottom: 1 }, ".").keys()]).toEqual([0, 3]);
});

test("the clear numbers of a block tell its decimal sign", () => {
  expect(paste("14,25\t10,125\r\n")).toEqual([14.25, 10.125]);
  expect(paste("14.25\t10.125\r\n", ",")).toEqual([14.25, 10.125]);
  expect(paste("1.250,5\t1\u00a0250,5\t0,125")).toEqual([1250.5, 1250.5, 0.125]);
  expect(paste("1,250.5\t2")).toEqual([1250.5, 2]);
});

test("without any, the browser's sign counts and the other is refused", () => {
  expect(typedNumber("10.125", ".")).toBe(10.125);
  expect(typedNumber("10,125", ",")).toBe(10.125);
  expect(() => typedNumber("1,250", ".")).toThrow('"1,250" is ambiguous; write 1250 or 1.250');
  expect(() => typedNumber("1.250", ",")).toThrow("write 1250 or 1,250");
  expect(() => paste("14,25\t1.250")).toThrow("column 2");
});

test.each([
  ["1,5\t2.5", "different decimal signs"],
  ["1\t\t3", "Row 1, column 2 of what was pasted: there is no number"],
  ["1\t#N/A", '"#N/A" is not a number'],
  ["1\t12%", '"12%" is not a number'],
  ["1e999", "is not a number"],
  ["1.2.3", "is not a number"],
  ["", "there is no number"],
  ["1\t2\n3", "Row 2 of what was pasted is not as long"],
  ["1\n2\n3", "3 rows by 1 columns do not fit"],
  ["\t1500\n0.8\t9", "1500 is none of the x axis"],
])("%j is refused", (text, reason) => {
  expect(() => paste(text)).toThrow(reason);
});

test("a block with its breakpoints goes where they say", () => {
  const values = pasted("load \\ speed\t3000\t2000\r\n0,8\t9\t8\r\n", grid, first, ".");
  expect(Object.fromEntries(values)).toEqual({ 5: 9, 4: 8 });
});

test("copied text has the local decimal sign", () => {
  expect(copied(grid.values, grid, { top: 0, left: 0, bottom: 1, right: 1 }, ",")).toBe("1\t2\r\n4,5\t5\r\n");
});
