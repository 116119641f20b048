import { expect, test } from "vitest";
import type { Table } from "../state/values";
import type { TableShape } from "./shapes";
import { entrySlot, itemSlot, keySlot, type Slot, studySlot } from "./slots";

const CYCLE: TableShape = { kind: "table", settings: [], shorthand: "file" };

function slotAt(content: Table, ...keys: string[]): Slot {
  return keys.reduce(
    (slot, key) => keySlot(slot, () => key),
    studySlot(() => content),
  );
}

test("a key beside a shorthand keeps what the shorthand said", () => {
  const cycle = slotAt({ calibrate: { cycle: "drive.csv" } }, "calibrate", "cycle");
  expect(keySlot(cycle, () => "file", CYCLE).read()).toBe("drive.csv");
  expect(keySlot(cycle, () => "step", CYCLE).changes(0.5)).toEqual([
    { path: ["calibrate", "cycle"], value: { file: "drive.csv", step: 0.5 } },
  ]);
});

test("tables are made for a value, but not for its removal", () => {
  const mass = slotAt({}, "drive", "vehicle", "mass_kg");
  expect(mass.changes(1500)).toEqual([{ path: ["drive"], value: { vehicle: { mass_kg: 1500 } } }]);
  expect(mass.changes(null)).toEqual([]);
});

test("a single item counts as a list, and an emptied list is removed", () => {
  const keep = slotAt({ data: { keep: "a > 0" } }, "data", "keep");
  expect(itemSlot(keep, () => Infinity).changes("b > 0")[0]?.value).toEqual(["a > 0", "b > 0"]);
  expect(itemSlot(keep, () => 0).changes(null)).toEqual([{ path: ["data", "keep"], value: null }]);
});

test("the last entry takes its table with it", () => {
  const fixed = slotAt({ optimize: { fixed: { speed: 1 } } }, "optimize", "fixed");
  expect(entrySlot(fixed, () => "speed").changes(null)).toEqual([
    { path: ["optimize", "fixed"], value: null },
  ]);
});
