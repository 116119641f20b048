import { expect, test } from "vitest";
import { hasBound, withMovedBound } from "./bounds";
import { added, type Grid, interpolated, multiplied, smoothed } from "./operations";
import { moved, regionOf } from "./selection";
import { decimalsFor, differences } from "./shading";

const grid: Grid = { x: [0, 1, 4], y: [10, 20, 30], values: [0, 9, 8, 9, 9, 9, 20, 9, 60] };
const all = { top: 0, left: 0, bottom: 2, right: 2 };
const listed = (values: Map<number, number>) => [...values.values()];

test("adding and scaling change only the region", () => {
  const region = regionOf({ anchor: { row: 2, column: 2 }, cursor: { row: 1, column: 2 } });
  expect([...added(grid, region, -1)]).toEqual([
    [5, 8],
    [8, 59],
  ]);
  expect(listed(multiplied(grid, region, 0.5))).toEqual([4.5, 30]);
});

test("interpolation is linear in the breakpoints, not in the cells", () => {
  expect(listed(interpolated(grid, all, "x"))).toEqual([0, 2, 8, 9, 9, 9, 20, 30, 60]);
  expect(listed(interpolated(grid, all, "y"))).toEqual([0, 9, 8, 10, 9, 34, 20, 9, 60]);
  expect(listed(interpolated(grid, all, "both"))).toEqual([0, 2, 8, 10, 16, 34, 20, 30, 60]);
});

test("a curve is interpolated between its ends", () => {
  const curve = { x: [0, 1, 4], y: [], values: [0, 9, 8] };
  expect(listed(interpolated(curve, { ...all, bottom: 0 }, "both"))).toEqual([0, 2, 8]);
});

test("smoothing halves a spike, and leaves a plane on uneven breakpoints as it is", () => {
  const spike = { ...grid, values: [0, 0, 0, 0, 8, 0, 0, 0, 0] };
  expect(listed(smoothed(spike, all))).toEqual([0, 0, 0, 0, 4, 0, 0, 0, 0]);
  const plane = { ...grid, values: grid.y.flatMap((y) => grid.x.map((x) => 4 * x + y)) };
  expect(listed(smoothed(plane, all))).toEqual(plane.values);
});

test("keys move the cursor as in a spreadsheet, and never off the table", () => {
  const size = { rows: 3, columns: 4 };
  expect(moved({ row: 0, column: 1 }, "ArrowUp", false, size)).toEqual({ row: 0, column: 1 });
  expect(moved({ row: 1, column: 1 }, "ArrowRight", true, size)).toEqual({ row: 1, column: 3 });
  expect(moved({ row: 1, column: 1 }, "Home", false, size)).toEqual({ row: 1, column: 0 });
  expect(moved({ row: 1, column: 1 }, "End", true, size)).toEqual({ row: 2, column: 3 });
  expect(moved({ row: 1, column: 1 }, "a", false, size)).toBeNull();
});

test("cells show the decimals of their step, and differences no round-off", () => {
  expect(decimalsFor([12, 14.25, null])).toBe(2);
  expect(decimalsFor([123.456789012])).toBe(2);
  expect(differences([0.1, 70.1], [0.3, 70.1])).toEqual([0.2, 0]);
});

test("a bound moves in round steps, keeps its unit, and comes back", () => {
  expect(withMovedBound("knock <= 1", -1)).toBe("knock <= 0.995");
  expect(withMovedBound("knock <= 0.995", 1)).toBe("knock <= 1");
  expect(withMovedBound("5 <= ca50 <= 12", 1)).toBe("5 <= ca50 <= 12.5");
  expect(withMovedBound("p_in <= 150 kPa", -1)).toBe("p_in <= 145 kPa");
  expect(withMovedBound("spark >= -20", 1)).toBe("spark >= -19.5");
});

test("a bound that is a formula is not moved", () => {
  for (const limit of ["load <= 40 + speed / 100", "torque == demand +- 2", "a <= 2 * b", "a <= 1e3"]) {
    expect(hasBound(limit)).toBe(false);
  }
});
