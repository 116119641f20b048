/** How keys move through a table. */

/** In place of a row's position. */
export const HEADER = -1;

/** A cell by its position on the screen. Column 0 holds the rows' numbers. */
export interface Cursor {
  readonly row: number;
  readonly column: number;
}

interface TableSize {
  readonly rows: number;
  readonly columns: number;
  readonly rowsOnPage: number;
}

export function withinTable({ row, column }: Cursor, size: TableSize): Cursor {
  return {
    row: Math.max(Math.min(row, size.rows - 1), HEADER),
    column: Math.max(Math.min(column, size.columns - 1), 0),
  };
}

/** Where this key moves the cursor; null if it is no key that moves. */
export function movedCursor(cursor: Cursor, key: string, size: TableSize): Cursor | null {
  const { row, column } = cursor;
  const targets: Record<string, Cursor> = {
    ArrowUp: { row: row - 1, column },
    ArrowDown: { row: row + 1, column },
    ArrowLeft: { row, column: column - 1 },
    ArrowRight: { row, column: column + 1 },
    PageUp: { row: Math.max(row - size.rowsOnPage, 0), column },
    PageDown: { row: row + size.rowsOnPage, column },
    Home: { row: 0, column },
    End: { row: size.rows - 1, column },
  };
  const target = targets[key];
  return target ? withinTable(target, size) : null;
}
