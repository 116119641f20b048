// biome-ignore-all lint/a11y/useSemanticElements: the cells of a <table> cannot be placed freely
// biome-ignore-all lint/a11y/useFocusableInteractive: the grid keeps the focus, and names its active cell

import { useMemo } from "preact/hooks";
import { type Quantity, shown } from "../../components/numbers";
import type { Column } from "./order";
import { ROW_HEIGHT } from "./viewport";

/** A column that is in view. */
export interface ShownColumn {
  readonly column: number;
  /** Undefined for the rows' numbers. */
  readonly channel: Quantity | undefined;
  readonly isNumeric: boolean;
  /** Undefined while they are on their way. */
  readonly cells: Column | undefined;
  readonly style: string;
}

/** The attributes of a cell in the header or the body. The cell at the cursor has `cursorId`. */
export function cellAttributes({ column, isNumeric, style }: ShownColumn, cursorId: string | undefined) {
  return {
    id: cursorId,
    class: `${isNumeric ? "number" : "text"}${cursorId ? " cursor" : ""}`,
    style,
    "aria-colindex": column + 1,
    "data-column": column,
  };
}

interface Props {
  /** Its place in the table as it is sorted. */
  row: number;
  /** Its place in the columns. */
  position: number;
  /** In pixels below the header. */
  top: number;
  columns: readonly ShownColumn[];
  isSelected: boolean;
  /** Null if the cursor is in another row. */
  cursorColumn: number | null;
  cursorId: string;
}

/** A row that only moves keeps its cells, so the browser need not lay them out or paint them again. */
export function BodyRow({ row, position, top, columns, isSelected, cursorColumn, cursorId }: Props) {
  const cells = useMemo(
    () =>
      columns.map((inView) => {
        const cell = inView.cells?.[position];
        return (
          <div
            key={inView.column}
            role={inView.channel ? "gridcell" : "rowheader"}
            {...cellAttributes(inView, inView.column === cursorColumn ? cursorId : undefined)}
          >
            {typeof cell === "number" ? shown(cell, 7) : cell}
          </div>
        );
      }),
    [columns, position, cursorColumn, cursorId],
  );
  return (
    <div
      role="row"
      class="row-table-row"
      aria-rowindex={row + 2}
      aria-selected={isSelected}
      data-row={row}
      style={`height:${ROW_HEIGHT}px;transform:translateY(${top}px)`}
    >
      {cells}
    </div>
  );
}
