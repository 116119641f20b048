import { expect, test } from "vitest";
import { pointFrom, pointParam } from "./point";

const input = (name: string, start: number) => ({ name, start, unit: "", low: 0, high: 9000 });

test("values follow their names when inputs are reordered, added or removed", () => {
  const param = pointParam({ speed: 2500, load: 0.6, cam: 12 });
  const inputs = [input("load", 0.5), input("spark", 20), input("speed", 3000)];
  expect(pointFrom(param, inputs)).toEqual({ load: 0.6, spark: 20, speed: 2500 });
});

test("a damaged address gives the middle of the measurements", () => {
  for (const param of ["{", "null", '{"load": "x"}', undefined]) {
    expect(pointFrom(param, [input("load", 0.5)])).toEqual({ load: 0.5 });
  }
});
