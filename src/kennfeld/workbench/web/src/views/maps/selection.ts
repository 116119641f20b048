// A rectangular selection in a grid. Rows run down with y, and columns across with x.

export interface Place {
  row: number;
  column: number;
}

export interface Size {
  rows: number;
  columns: number;
}

/** The anchor stays while Shift or a drag moves the cursor. */
export interface Selection {
  anchor: Place;
  cursor: Place;
}

/** All four edges belong to the region. */
export interface Region {
  top: number;
  left: number;
  bottom: number;
  right: number;
}

export function single(place: Place): Selection {
  return { anchor: place, cursor: place };
}

export function everything(size: Size): Selection {
  return { anchor: { row: size.rows - 1, column: size.columns - 1 }, cursor: { row: 0, column: 0 } };
}

export function regionOf({ anchor, cursor }: Selection): Region {
  return {
    top: Math.min(anchor.row, cursor.row),
    left: Math.min(anchor.column, cursor.column),
    bottom: Math.max(anchor.row, cursor.row),
    right: Math.max(anchor.column, cursor.column),
  };
}

export function contains(region: Region, { row, column }: Place): boolean {
  return region.top <= row && row <= region.bottom && region.left <= column && column <= region.right;
}

/** Row by row. */
export function placesIn(region: Region): Place[] {
  const places: Place[] = [];
  for (let row = region.top; row <= region.bottom; row++) {
    for (let column = region.left; column <= region.right; column++) {
      places.push({ row, column });
    }
  }
  return places;
}

/** The position of a cell in a table's flat lists, in which x runs fastest. */
export function cellAt(place: Place, size: Size): number {
  return place.row * size.columns + place.column;
}

export function clamped(place: Place, size: Size): Place {
  return {
    row: Math.max(0, Math.min(place.row, size.rows - 1)),
    column: Math.max(0, Math.min(place.column, size.columns - 1)),
  };
}

/** Where a key takes the cursor, as in a spreadsheet; null for any other key. */
export function moved(from: Place, key: string, toEdge: boolean, size: Size): Place | null {
  const far = size.rows + size.columns;
  const step = toEdge ? far : 1;
  const moves: Record<string, [rows: number, columns: number]> = {
    ArrowUp: [-step, 0],
    ArrowDown: [step, 0],
    ArrowLeft: [0, -step],
    ArrowRight: [0, step],
    Home: [toEdge ? -far : 0, -far],
    End: [toEdge ? far : 0, far],
  };
  const move = moves[key];
  if (!move) return null;
  return clamped({ row: from.row + move[0], column: from.column + move[1] }, size);
}
