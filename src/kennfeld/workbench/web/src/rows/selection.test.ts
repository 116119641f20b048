import { expect, test } from "vitest";
import { shown } from "../components/numbers";
import { listRows, NOTHING, picked, selectedFlags, selectionOf, selectionOfStretch } from "./selection";

test("a plain pick replaces the selection, and an extending one adds or removes", () => {
  const first = picked(NOTHING, [3, 4], false);
  expect([...picked(first, [9], false).rows]).toEqual([9]);
  expect([...picked(first, [4, 9], true).rows]).toEqual([3, 4, 9]);
  expect([...picked(first, [4], true).rows]).toEqual([3]);
});

test("a stretch selects the rows or points that are used within it, ends included", () => {
  const stretch = { log: 0, start: 1, end: 4 };
  const selection = selectionOfStretch(stretch, [0, 1, 2, 3, 4, 5], [2, 2, 0, 0, 6, 7]);
  expect([...selection.rows]).toEqual([2, 6]);
  expect(picked(selection, [7], true).stretch).toBeNull();
});

test("flags follow the rows' numbers and not their positions", () => {
  expect([...selectedFlags(selectionOf([1, 2014]), [2014, 0, 3])]).toEqual([1, 0, 0]);
});

test("rows are listed in runs", () => {
  expect(listRows([10, 3, 9, 8, 100])).toBe("3, 8 to 10, 100");
  expect(listRows([1, 3, 5, 6, 7], 2)).toBe("1, 3 and 3 more");
});

test("rounding keeps every digit of the whole part", () => {
  expect([123456.7, 0.1 + 0.2, -1.23456e-7, 0, Number.NaN].map((value) => shown(value))).toEqual([
    "123457",
    "0.3",
    "-1.235e-7",
    "0",
    "–",
  ]);
});
