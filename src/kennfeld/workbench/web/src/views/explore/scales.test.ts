import { expect, test } from "vitest";
import { extentOf, innerTicksOf, scaleFor, snapped } from "./scales";

test("ticks are round, and keep away from the ends", () => {
  expect(innerTicksOf({ low: 1000, high: 5000 }, 5)).toEqual([2000, 3000, 4000]);
  expect(innerTicksOf({ low: -0.35, high: 0.35 }, 7)).toEqual([-0.3, -0.2, -0.1, 0, 0.1, 0.2, 0.3]);
});

test("a limit near the curves widens their extent, and a far one does not", () => {
  expect(extentOf([-4, null, -2], [-5, 100])).toEqual({ low: -5, high: -2 });
});

test("a scale stays while the curves fit and fill it", () => {
  const current = { low: 0, high: 10 };
  expect(scaleFor({ low: 1, high: 8 }, current)).toBe(current);
  expect(scaleFor({ low: 1, high: 11 }, current).high).toBeGreaterThan(11);
  expect(scaleFor({ low: 1, high: 2 }, current).high).toBeLessThan(3);
  expect(scaleFor({ low: 5, high: 5 })).toEqual({ low: 4, high: 6 });
});

test("a dragged value is round and within the range", () => {
  expect(snapped(0.30049, { low: 0.2, high: 1 })).toBe(0.3);
  expect(snapped(2513.2, { low: 1000, high: 5000 })).toBe(2510);
  expect(snapped(9000, { low: 1003, high: 4997 })).toBe(4997);
});
