/**
 * The study's rows as a table of any length and width.
 *
 * Only the cells in view exist. They sit in a window that sticks to the corner of the scrolled area, and
 * get new text as it scrolls, so a fast scroll never shows a blank.
 */

// biome-ignore-all lint/a11y/useSemanticElements: the cells of a <table> cannot be placed freely
// biome-ignore-all lint/a11y/useFocusableInteractive: the grid keeps the focus, and names its active cell

import { useEffect, useId, useMemo, useRef, useState } from "preact/hooks";
import { withUnit } from "../../components/numbers";
import { useSize } from "../../components/observing";
import type { Rows } from "../Rows";
import { NOTHING, type Selection, selectionOf, toggled } from "../selection";
import { BodyRow, cellAttributes, type ShownColumn } from "./BodyRow";
import { fullWidthOf, placesOf, scrollLeftToShow, visibleColumns } from "./columns";
import { type Cursor, HEADER, movedCursor, withinTable } from "./cursor";
import { type Column, nextSorting, type Sorting, sortedPositions } from "./order";
import { ROW_HEIGHT, scrollRange, scrollTopToShow, visibleRows } from "./viewport";
import "./table.css";

const HEADER_HEIGHT = 38;
/** Beyond the visible ones, so that their cells have arrived when they are scrolled to. */
const PRELOADED_COLUMNS = 4;

interface Props {
  rows: Rows;
  selection: Selection;
  onSelect: (selection: Selection) => void;
}

export function RowTable({ rows, selection, onSelect }: Props) {
  const id = useId();
  const scroller = useRef<HTMLDivElement>(null);
  const { width, height } = useSize(scroller);
  const [scroll, setScroll] = useState({ top: 0, left: 0 });
  const [sorting, setSorting] = useState<Sorting | null>(null);
  const [wantedCursor, setCursor] = useState<Cursor>({ row: HEADER, column: 0 });
  /** Where a range that Shift selects begins. */
  const anchor = useRef(0);
  const ownSelections = useRef(new WeakSet<Selection>());

  const { channels, count } = rows.data;
  const viewport = { count, height: Math.max(height - HEADER_HEIGHT, 0) };
  const size = {
    rows: count,
    columns: channels.length + 1,
    rowsOnPage: Math.max(Math.floor(viewport.height / ROW_HEIGHT) - 1, 1),
  };
  const cursor = withinTable(wantedCursor, size);
  const places = useMemo(() => placesOf(channels.map(({ name }) => name)), [channels]);

  const cellsOf = (column: number): Column | undefined => {
    const channel = channels[column - 1];
    return channel ? rows.column(channel.name) : rows.numbers;
  };
  const sortedCells = sorting ? cellsOf(sorting.column) : undefined;
  const isDescending = sorting?.isDescending ?? false;
  const order = useMemo(
    () => (sortedCells ? sortedPositions(sortedCells, isDescending) : null),
    [sortedCells, isDescending],
  );
  const positionAt = (row: number) => order?.[row] ?? row;
  const numberAt = (row: number) => rows.numbers[positionAt(row)] ?? 0;

  const reveal = ({ row, column }: Cursor) => {
    const element = scroller.current;
    if (!element) {
      return;
    }
    if (row !== HEADER) {
      element.scrollTop = scrollTopToShow(viewport, element.scrollTop, row);
    }
    const place = places[column];
    if (place && column > 0) {
      element.scrollLeft = scrollLeftToShow(place, element.scrollLeft, width);
    }
    setScroll({ top: element.scrollTop, left: element.scrollLeft });
  };

  // A selection that was made in a plot is scrolled into view.
  useEffect(() => {
    if (ownSelections.current.has(selection) || selection.rows.size === 0) {
      return;
    }
    const row = rows.numbers.findIndex((_, place) => selection.rows.has(numberAt(place)));
    if (row >= 0) {
      anchor.current = row;
      setCursor({ row, column: cursor.column });
      reveal({ row: Math.min(row + size.rowsOnPage - 1, count - 1), column: 0 }); // and the rows after it
      reveal({ row, column: 0 });
    }
  }, [selection, height > 0]);

  const select = (next: Selection) => {
    ownSelections.current.add(next);
    onSelect(next);
  };

  const selectUpTo = (row: number, extend: boolean) => {
    if (!extend) {
      anchor.current = row;
    }
    const start = Math.min(anchor.current, count - 1);
    const first = Math.min(start, row);
    const length = Math.abs(row - start) + 1;
    select(selectionOf(Array.from({ length }, (_, offset) => numberAt(first + offset))));
  };

  const sortBy = (column: number) => {
    setSorting(nextSorting(sorting, column));
    setCursor({ row: HEADER, column });
    reveal({ row: 0, column });
  };

  const onClick = (event: MouseEvent) => {
    const cell = (event.target as Element).closest<HTMLElement>("[data-column]");
    if (!cell) {
      return;
    }
    const row = Number(cell.parentElement?.dataset.row);
    const column = Number(cell.dataset.column);
    setCursor({ row, column });
    if (row === HEADER) {
      sortBy(column);
    } else if (event.ctrlKey || event.metaKey) {
      anchor.current = row;
      select(toggled(selection, [numberAt(row)]));
    } else {
      selectUpTo(row, event.shiftKey);
    }
  };

  const onKeyDown = (event: KeyboardEvent) => {
    const hasControl = event.ctrlKey || event.metaKey;
    const moved = event.altKey ? null : movedCursor(cursor, event.key, size);
    if (moved) {
      setCursor(moved);
      reveal(moved);
      const isSideways = event.key === "ArrowLeft" || event.key === "ArrowRight";
      if (!isSideways && moved.row !== HEADER && !hasControl) {
        selectUpTo(moved.row, event.shiftKey);
      }
    } else if ((event.key === "Enter" && !hasControl) || (event.key === " " && cursor.row === HEADER)) {
      sortBy(cursor.column);
    } else if (event.key === " ") {
      anchor.current = cursor.row;
      select(toggled(selection, [numberAt(cursor.row)]));
    } else if (event.key === "a" && hasControl) {
      select(selectionOf(rows.numbers));
    } else if (event.key === "Escape") {
      select(NOTHING);
    } else {
      return;
    }
    event.preventDefault();
  };

  const fullWidth = fullWidthOf(places);
  const scrollLeft = Math.min(scroll.left, Math.max(fullWidth - width, 0));
  const shown = visibleColumns(places, scrollLeft, width);
  const shownCells = shown.map(cellsOf);
  const arrivedColumns = shownCells.filter(Boolean).length;
  const columns = useMemo(
    () =>
      shown.map((column, at): ShownColumn => {
        const { left = 0, width = 0 } = places[column] ?? {};
        const channel = channels[column - 1];
        const style = `width:${width}px;left:${channel ? left - scrollLeft : 0}px`;
        return { column, channel, isNumeric: channel?.is_numeric ?? true, cells: shownCells[at], style };
      }),
    [rows, scrollLeft, width, arrivedColumns],
  );
  const next = (shown.at(-1) ?? 0) + 1;
  for (const column of range(next, Math.min(next + PRELOADED_COLUMNS, size.columns))) {
    cellsOf(column);
  }

  const { first, end, hidden } = visibleRows(viewport, scroll.top);
  // A row keeps its elements while it is in view, and then hands them to the one that comes in.
  const rowElements = Math.ceil(viewport.height / ROW_HEIGHT) + 1;
  const isCursorRowShown = cursor.row === HEADER || (cursor.row >= first && cursor.row < end);
  const isCursorShown = isCursorRowShown && columns.some(({ column }) => column === cursor.column);
  const isAtHeader = (column: number) => cursor.row === HEADER && cursor.column === column;

  return (
    <div
      ref={scroller}
      class="row-table"
      role="grid"
      tabIndex={0}
      aria-label="Rows"
      aria-description="Arrow keys move and select, Shift extends, Space toggles, and Enter sorts by the column."
      aria-multiselectable="true"
      aria-rowcount={count + 1}
      aria-colcount={size.columns}
      aria-activedescendant={isCursorShown ? id : undefined}
      onScroll={({ currentTarget }) =>
        setScroll({ top: currentTarget.scrollTop, left: currentTarget.scrollLeft })
      }
      onClick={onClick}
      onKeyDown={onKeyDown}
    >
      <div
        role="presentation"
        style={{ height: `${height + scrollRange(viewport)}px`, width: `${fullWidth}px` }}
      >
        <div
          role="presentation"
          class="row-table-window"
          style={{ height: `${height}px`, width: `${width}px` }}
        >
          <div
            role="row"
            class="row-table-head"
            aria-rowindex={1}
            data-row={HEADER}
            style={`height:${HEADER_HEIGHT}px`}
          >
            {columns.map((shown) => (
              <div
                key={shown.column}
                role="columnheader"
                title={shown.channel ? withUnit(shown.channel) : "The row's number in its file"}
                aria-sort={ariaSort(sorting, shown.column)}
                {...cellAttributes(shown, isAtHeader(shown.column) ? id : undefined)}
              >
                <span>{shown.channel?.name ?? "Row"}</span> <small>{shown.channel?.unit}</small>
              </div>
            ))}
          </div>
          <div role="rowgroup">
            {range(first, end).map((row) => (
              <BodyRow
                key={row % rowElements}
                row={row}
                position={positionAt(row)}
                top={Math.round((row - first) * ROW_HEIGHT - hidden)}
                columns={columns}
                isSelected={selection.rows.has(numberAt(row))}
                cursorColumn={row === cursor.row ? cursor.column : null}
                cursorId={id}
              />
            ))}
          </div>
        </div>
      </div>
    </div>
  );
}

function range(first: number, end: number): number[] {
  return Array.from({ length: Math.max(end - first, 0) }, (_, offset) => first + offset);
}

function ariaSort(sorting: Sorting | null, column: number) {
  if (sorting?.column !== column) {
    return undefined;
  }
  return sorting.isDescending ? "descending" : "ascending";
}
