import { expect, test } from "vitest";
import { relativeToStudy } from "./fileNames";

test.each([
  ["bench.csv", "study.toml", "bench.csv"],
  ["a/logs/1.csv", "a/study.toml", "logs/1.csv"],
  ["b/base.dcm", "a/deep/study.toml", "../../b/base.dcm"],
])("%s as seen from %s", (file, study, expected) => {
  expect(relativeToStudy(file, study)).toBe(expected);
});
