import { expect, test } from "vitest";
import { createExplorer } from "./explorer";

const FRAME = { inputs: [], responses: [{ name: "y", unit: "", limits: [] }] };
const foundAt = (y: number) => ({
  curves: [],
  here: [[y, y, y]],
  is_inside: true,
  unmeasured: [],
  nearby: [],
});
const FIRST = { point: { x: 0 }, found: foundAt(0) };

test("a fast drag skips the points between two answers, and ends at its last one", async () => {
  const asked: unknown[] = [];
  const explorer = createExplorer(FRAME, FIRST, async ({ x = 0 }) => {
    asked.push(x);
    return foundAt(10 * x);
  });
  for (const x of [1, 2, 3, 4]) void explorer.move("x", x);
  await explorer.settle();
  expect(asked).toEqual([1, 4]);
  expect(explorer.shown.value).toEqual({ point: { x: 4 }, found: foundAt(40) });
  expect(explorer.scales.value).toEqual([{ low: 39, high: 41 }]);
});

test("without an answer, the point goes back to the one whose curves are shown", async () => {
  const explorer = createExplorer(FRAME, FIRST, () => Promise.reject(new Error("gone")));
  await expect(explorer.move("x", 1)).rejects.toThrow("gone");
  expect(explorer.point.value).toEqual({ x: 0 });
});
