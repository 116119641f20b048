import { expect, test } from "vitest";
import { RowKeys } from "./rowKeys";

test("a row keeps its key while it is edited and while others go", () => {
  const rows = new RowKeys();
  const [, b = -1, c] = rows.keysOf(["a", "b", "c"]);
  expect(rows.keysOf(["b", "c"])).toEqual([b, c]);
  expect(rows.keysOf(["b2", "c"])).toEqual([b, c]);
  expect(rows.positionOf(b, ["new", "b2", "c"])).toBe(1);
  expect(rows.positionOf(b, ["new", "c"])).toBe(2);
});

test("equal items have different keys", () => {
  expect(new Set(new RowKeys().keysOf(["a", "a"])).size).toBe(2);
});
