import { expect, test } from "vitest";
import { placesOf, scrollLeftToShow, visibleColumns } from "./columns";
import { HEADER, movedCursor } from "./cursor";
import { nextSorting, sortedPositions } from "./order";
import { scrollRange, scrollTopToShow, visibleRows } from "./viewport";

test("missing cells sort last in both directions, and ties keep their order", () => {
  const cells = Float64Array.of(2, Number.NaN, -1, 2, 10);
  expect([...sortedPositions(cells, false)]).toEqual([2, 0, 3, 4, 1]);
  expect([...sortedPositions(cells, true)]).toEqual([4, 0, 3, 2, 1]);
  expect([...sortedPositions(["run 10", "", "run 2"], false)]).toEqual([2, 0, 1]);
});

test("a third click on a column restores the file's order", () => {
  expect(nextSorting(nextSorting(nextSorting(null, 2), 2), 2)).toBeNull();
});

test("a scroll position that is left from a longer table shows the last rows", () => {
  expect(visibleRows({ count: 30, height: 240 }, 2_000_000)).toEqual({ first: 20, end: 30, hidden: 0 });
  expect(visibleRows({ count: 3, height: 240 }, 500)).toEqual({ first: 0, end: 3, hidden: 0 });
});

test.each([100_000, 5_000_000])("every part of %i rows can be scrolled to", (count) => {
  const viewport = { count, height: 250 };
  expect(scrollRange(viewport)).toBeLessThan(17_000_000);
  expect(visibleRows(viewport, scrollRange(viewport)).end).toBe(count);
  for (const row of [0, 77_777, count - 1]) {
    for (const from of [0, scrollRange(viewport)]) {
      const { first, end } = visibleRows(viewport, scrollTopToShow(viewport, from, row));
      expect(first <= row && row < end).toBe(true);
    }
  }
});

test("a column that is scrolled to is not hidden behind the rows' numbers", () => {
  const places = placesOf(["a", "b", "c", "d"]); // 76 pixels of numbers, and 104 for each
  expect(visibleColumns(places, 104, 300)).toEqual([0, 2, 3, 4]);
  expect(scrollLeftToShow({ left: 180, width: 104 }, 150, 300)).toBe(104);
  expect(scrollLeftToShow({ left: 388, width: 104 }, 0, 300)).toBe(192);
});

test("the cursor reaches the header, and never leaves the table", () => {
  const size = { rows: 5, columns: 3, rowsOnPage: 10 };
  expect(movedCursor({ row: 0, column: 1 }, "ArrowUp", size)).toEqual({ row: HEADER, column: 1 });
  expect(movedCursor({ row: 0, column: 2 }, "ArrowRight", size)).toEqual({ row: 0, column: 2 });
  expect(movedCursor({ row: 0, column: 0 }, "PageDown", size)).toEqual({ row: 4, column: 0 });
  expect(movedCursor({ row: 0, column: 0 }, "Tab", size)).toBeNull();
});
