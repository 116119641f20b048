import { expect, test } from "vitest";
import { stretchesOf, subjectOf, without } from "./exclusions";
import { mentionsOf } from "./mentions";
import { roleChanges, roleOf, rolesIn } from "./roles";
import { spreadLimit, withSpreadLimit } from "./spread";

test("a role is found and changed however the study spells the channel", () => {
  const channels = ["NOx", "speed"];
  const roles = rolesIn({ model: { inputs: ["speed"], outputs: ["nox"] } });
  expect(roleOf(roles, "NOx", channels)).toBe("outputs");
  expect(roleChanges(roles, "NOx", "inputs", channels)).toEqual([
    { path: ["model", "inputs"], value: ["speed", "NOx"] },
    { path: ["model", "outputs"], value: [] },
  ]);
});

test("channels that differ only in case keep their own roles", () => {
  const roles = rolesIn({ thermal: { inputs: ["t"], outputs: ["T"] } });
  expect([roles.section, roleOf(roles, "T", ["t", "T"])]).toEqual(["thermal", "outputs"]);
});

test("a limit on the spread leaves other conditions on the same channel alone", () => {
  const conditions = ["NOx_std <= 0.1 * NOx", "NOx_std <= 5", "steady_duration >= 20"];
  expect(spreadLimit(conditions, "NOx")).toBe(5);
  expect(withSpreadLimit(conditions, "NOx", null)).toEqual(["NOx_std <= 0.1 * NOx", "steady_duration >= 20"]);
  expect(withSpreadLimit([], "T oil", 0.5)).toEqual(["`T oil_std` <= 0.5"]);
});

test("every form of an exclusion is put into words", () => {
  const entries = [7, { rows: [3, 4], file: "a.csv" }, { seconds: [1.5, 20] }];
  expect(entries.map(subjectOf)).toEqual(["Row 7", "Rows 3 to 4 of a.csv", "1.5 s to 20 s"]);
});

test("restoring removes one entry, and nothing if it is gone already", () => {
  expect(without([7, { rows: [3] }, 7], 7)).toEqual([{ rows: [3] }, 7]);
  expect(without([7], 8)).toEqual([7]);
});

test("a stretch is shaded only in its own log", () => {
  const entries = [
    { file: "logs/a.csv", seconds: [1, 2] },
    { file: "ba.csv", seconds: [3, 4] },
  ];
  expect(stretchesOf(entries, "a.csv")).toEqual([{ low: 1, high: 2 }]);
});

test("a change of unit lists the settings whose numbers it would reinterpret", () => {
  const study = {
    title: "p at 1000 rpm",
    data: { keep: ["p > 1000", "speed > 0", "p_rail > 3"], steady: { band: { p: 20 } } },
    channels: { p: { unit: "mbar" } },
    model: { inputs: ["p"] },
  };
  expect(mentionsOf("p", study)).toEqual(["data › keep: p > 1000", "data › steady › band › p: 20"]);
});
