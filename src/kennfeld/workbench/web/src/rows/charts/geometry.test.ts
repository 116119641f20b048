import { expect, test } from "vitest";
import { rangeOf, Scale, ticksOf } from "../../components/scale";
import { distinctPixels, nearestPosition, positionsWithin, traceLines } from "./geometry";

const UNIT = { low: 0, high: 1 };
const AXES = { x: new Scale(UNIT, 0, 100), y: new Scale(UNIT, 100, 0) };
const COUNT = 100_000;
const RAMP = Float64Array.from({ length: COUNT }, (_, position) => position / COUNT);

function flatWithSpike() {
  const values = new Float64Array(COUNT).fill(0.25);
  values[50_000] = 1;
  return values;
}

test("thinning 100,000 markers keeps the one that lies alone", () => {
  const pixels = distinctPixels({ x: RAMP, y: flatWithSpike() }, AXES, 2);
  expect(pixels).toContainEqual({ x: 50, y: 0 });
  expect(pixels.length).toBe(51);
});

test("thinning a trace keeps a spike of one row", () => {
  const [line = []] = traceLines({ x: RAMP, y: flatWithSpike() }, AXES);
  expect(line).toContainEqual({ x: 50, y: 0 });
  expect(line.length).toBeLessThan(410);
});

test("a row that is left out ends a line, and a missing value does not", () => {
  const points = { x: [0, 0.2, 0.4, 0.6, 0.8], y: [0, Number.NaN, 0, 0, 0] };
  const ends = traceLines(points, AXES, [1, 1, 1, 0, 1]).map((line) => [line[0]?.x, line.at(-1)?.x]);
  expect(ends).toEqual([
    [0, 40],
    [80, 80],
  ]);
});

test("a point without a value can be neither picked nor dragged over", () => {
  const points = { x: [0.5, 0.5, 0.9], y: [Number.NaN, 0.55, 0.9] };
  expect(nearestPosition(points, AXES, { x: 50, y: 50 })).toBe(1);
  expect(nearestPosition(points, AXES, { x: 10, y: 10 })).toBeNull();
  expect(positionsWithin(points, { x: UNIT, y: UNIT })).toEqual([1, 2]);
});

test("a constant or empty channel still has an axis", () => {
  expect(rangeOf([[50, Number.NaN, 50]])).toEqual({ low: 45, high: 55 });
  expect(rangeOf([[Number.NaN]])).toEqual(UNIT);
  expect(ticksOf({ low: 0.05, high: 0.42 }, 4)).toEqual([0.1, 0.2, 0.3, 0.4]);
});
