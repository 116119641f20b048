import { expect, test } from "vitest";
import type { Change } from "../../state/values";
import {
  type CalibrateKeys,
  type Defaults,
  guessedLookup,
  namesIn,
  roleOf,
  withBase,
  withoutBase,
  withRole,
} from "./roles";

const defaults: Defaults = { breakpoints: () => [1, 2, 3], fixed: 7, map: {} };
const section: CalibrateKeys = {
  axes: { speed: [2000, 4000], load: [40, 80] },
  maps: { spark: { label: "KF_SPARK", edits: [{ at: [2000, 80], value: 12 }], monotonic: { y: "falling" } } },
};
const byKey = (changes: Change[]) =>
  Object.fromEntries(changes.map(({ path, value }) => [path.slice(1).join("."), value]));

test("an input that becomes x again goes before the other axis", () => {
  const curves = { ...section, axes: { load: [40, 80] }, fixed: { speed: 3000 } };
  expect(roleOf(curves, "load")).toBe("x");
  const changes = byKey(withRole(curves, "speed", "x", defaults));
  expect(JSON.stringify(changes)).toBe('{"axes":{"speed":[1,2,3],"load":[40,80]},"fixed.speed":null}');
});

test("edits and rules follow when x and y are swapped", () => {
  const changes = byKey(withRole(section, "speed", "y", defaults));
  expect(Object.keys(changes.axes ?? {})).toEqual(["load", "speed"]);
  expect(changes["maps.spark.edits"]).toEqual([{ at: [80, 2000], value: 12 }]);
  expect(changes["maps.spark.monotonic"]).toEqual({ x: "falling" });
});

test("the values to start from stay at their breakpoints when x and y are swapped", () => {
  const swapped = (start: number[] | number[][]) => {
    const maps = { spark: { x: [2000, 4000], y: [40, 80], start } };
    return byKey(withRole({ ...section, maps }, "speed", "y", defaults))["maps.spark.start"];
  };
  expect(
    JSON.stringify(
      swapped([
        [1, 2],
        [3, 4],
      ]),
    ),
  ).toBe("[[1,3],[2,4]]");
  expect(JSON.stringify(swapped([1, 2]))).toBe("[[1,1],[2,2]]");
});

test("a map becomes a function of its own table, with its settings", () => {
  const changes = byKey(withRole(section, "spark", "function", defaults));
  expect(changes["functions.spark"]).toBe("KF_SPARK(speed, load)");
  expect(changes["tables.KF_SPARK"]).toHaveProperty("monotonic");
  expect(changes["maps.spark"]).toBeNull();
});

test("a table that another function uses outlives a function", () => {
  const shared = {
    axes: ["speed"],
    functions: { spark: "KL_A(speed) + KL_B(speed)", cam: "KL_B(speed)" },
    tables: { KL_A: {}, KL_B: {} },
  };
  const changes = byKey(withRole(shared, "spark", "fixed", defaults));
  expect(changes).toEqual({ "functions.spark": null, "tables.KL_A": null, "fixed.spark": 7 });
});

test("a base brings its breakpoints, and they stay when it goes", () => {
  expect(byKey(withBase(section, "base.dcm")).axes).toEqual(["speed", "load"]);
  const changes = byKey(withoutBase({ axes: ["speed"], base: "base.dcm" }, () => [800, 1600]));
  expect(changes.axes).toEqual({ speed: [800, 1600] });
});

test("the names in a formula are whole labels", () => {
  expect(namesIn("Ign.KF[2](speed, load) + 1e3 * K_ALT")).toEqual(["Ign.KF[2]", "speed", "load", "K_ALT"]);
});

test("a picked table is looked up at the inputs whose ranges fit its breakpoints", () => {
  const inputs = [
    { name: "speed", low: 800, high: 6000 },
    { name: "rel load", low: 10, high: 100 },
  ];
  expect(
    guessedLookup(
      "KF",
      [
        [20, 120],
        [500, 7000],
      ],
      inputs,
    ),
  ).toBe("KF(`rel load`, speed)");
  expect(guessedLookup("K", [], inputs)).toBe("K");
});
