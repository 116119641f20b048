import { expect, test } from "vitest";
import { matchedRows } from "./rows";

const before = ["a", "b", "c"].map((text, id) => ({ id, text }));
const ids = (texts: string[]) => matchedRows(before, texts, () => 9).map((row) => row.id);

test("an item keeps its row when others go, when it is rewritten, and when one is added", () => {
  expect(ids(["b", "c"])).toEqual([1, 2]);
  expect(ids(["a", "B", "c"])).toEqual([0, 1, 2]);
  expect(ids(["a", "b", "c", "a"])).toEqual([0, 1, 2, 9]);
});
