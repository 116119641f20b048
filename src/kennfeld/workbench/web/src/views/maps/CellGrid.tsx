// A table of cells that works as a spreadsheet does: select, type, copy and paste, by mouse or keyboard.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Refusal } from "../../api/client";
import { shown } from "../../components/numbers";
import { localDecimalSign } from "../../forms/codecs";
import { copied, pasted, typedNumber } from "./clipboard";
import { filled, type Grid, type NewValues, sizeOf } from "./operations";
import {
  cellAt,
  clamped,
  contains,
  everything,
  moved,
  type Place,
  regionOf,
  type Selection,
  single,
} from "./selection";
import { decimalsFor, strengths } from "./shading";

/** What is special about a cell: its classes for the style sheet, and the same in words. */
export interface CellLook {
  classes: string[];
  notes: string[];
}

interface Props {
  name: string;
  corner: string;
  /** The breakpoints, and the numbers to show. */
  grid: Grid;
  numbers: (number | null)[];
  isChange: boolean;
  lookOf: (cell: number) => CellLook;
  selection: Selection;
  onSelect: (selection: Selection) => void;
  /** Why nothing can be entered, or "". */
  readOnlyReason: string;
  onEnter: (values: NewValues) => void;
  onDelete: () => void;
  onProblem: (message: string) => void;
  /** The cell was left with text that is no number. */
  onLeftUnsaved: (text: string) => void;
}

/** Text that is being typed. It belongs to the selection that it was begun in. */
interface Draft {
  text: string;
  isRefused: boolean;
  /** It began with the cell's value, so the left and right keys move within the text. */
  isAmending: boolean;
}

const STARTS_A_NUMBER = /^[\d.,+-]$/;

export function CellGrid(props: Props) {
  const { grid, numbers, selection, onSelect, onProblem } = props;
  const size = sizeOf(grid);
  const region = regionOf(selection);
  const table = useRef<HTMLTableElement>(null);
  const [draft, setDraft] = useState<Draft | null>(null);
  const takesFocus = useRef(false);

  // The focus follows the cursor, but only after the user has moved it: a new result takes no focus.
  useLayoutEffect(() => {
    if (!takesFocus.current) return;
    takesFocus.current = false;
    const cell = table.current?.querySelector<HTMLElement>("td.cursor");
    (cell?.querySelector("input") ?? cell)?.focus();
  });

  function select(next: Selection) {
    takesFocus.current = true;
    onSelect(next);
  }

  /** Hand over the values that `read` makes of some text. False if they are refused. */
  function enter(read: () => NewValues): boolean {
    if (props.readOnlyReason) {
      onProblem(props.readOnlyReason);
      return false;
    }
    try {
      const values = read();
      onProblem("");
      props.onEnter(values);
      return true;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      onProblem(error.message);
      return false;
    }
  }

  /** False if the typed text is refused. It then stays, and so does the selection. */
  function finishTyping(): boolean {
    if (!draft) return true;
    const text = draft.text.trim();
    const isDone = text === "" || enter(() => filled(grid, region, typedNumber(text, localDecimalSign())));
    setDraft(isDone ? null : { ...draft, isRefused: true });
    return isDone;
  }

  function onLeave() {
    if (takesFocus.current || !draft || finishTyping()) return;
    props.onLeftUnsaved(draft.text);
    setDraft(null);
  }

  function startTyping(text: string, isAmending: boolean) {
    if (props.readOnlyReason) return onProblem(props.readOnlyReason);
    takesFocus.current = true;
    setDraft({ text, isRefused: false, isAmending });
  }

  function amend() {
    const value = numbers[cellAt(selection.cursor, size)];
    startTyping(String(value ?? "").replace(".", localDecimalSign()), true);
  }

  function onKeyDown(event: KeyboardEvent) {
    const withControl = event.ctrlKey || event.metaKey;
    const isEnter = event.key === "Enter";
    const key = isEnter ? (event.shiftKey ? "ArrowUp" : "ArrowDown") : event.key;
    const next = moved(selection.cursor, key, withControl, size);
    const movesInText = draft?.isAmending && key !== "ArrowUp" && key !== "ArrowDown";

    if (isEnter && !draft) {
      amend();
    } else if (next && !movesInText) {
      const grows = event.shiftKey && !isEnter;
      if (finishTyping()) select(grows ? { ...selection, cursor: next } : single(next));
    } else if (draft && key === "Escape") {
      takesFocus.current = true;
      setDraft(null);
      onProblem("");
    } else if (draft) {
      return;
    } else if (withControl && key.toLowerCase() === "a") {
      select(everything(size));
    } else if (key === "F2") {
      amend();
    } else if (key === "Delete") {
      props.onDelete();
    } else if (STARTS_A_NUMBER.test(key) && !withControl && !event.altKey) {
      startTyping(key, false);
    } else {
      return;
    }
    event.preventDefault();
  }

  // A browser may send these events to the body when the focus is on no text field.
  // A plain effect waits for the next frame, and a quick paste would go to the earlier selection.
  useLayoutEffect(() => {
    const hasFocus = () => table.current?.contains(document.activeElement) && !draft;
    function onCopy(event: ClipboardEvent) {
      if (!hasFocus()) return;
      event.preventDefault();
      event.clipboardData?.setData("text/plain", copied(numbers, grid, region, localDecimalSign()));
    }
    function onPaste(event: ClipboardEvent) {
      if (!hasFocus()) return;
      event.preventDefault();
      const text = event.clipboardData?.getData("text/plain") ?? "";
      enter(() => pasted(text, grid, region, localDecimalSign()));
    }
    document.addEventListener("copy", onCopy);
    document.addEventListener("paste", onPaste);
    return () => {
      document.removeEventListener("copy", onCopy);
      document.removeEventListener("paste", onPaste);
    };
  });

  function onPress(event: MouseEvent, next: Selection) {
    if (event.button !== 0 || event.target instanceof HTMLInputElement) return;
    event.preventDefault(); // or the drag would select text
    if (finishTyping()) select(event.shiftKey ? { anchor: selection.anchor, cursor: next.cursor } : next);
  }

  const decimals = decimalsFor(numbers);
  const colours = strengths(numbers, props.isChange);
  const cursor = clamped(selection.cursor, size);

  function cell(place: Place) {
    const at = cellAt(place, size);
    const value = numbers[at] ?? null;
    const strength = colours[at] ?? 0;
    const isCursor = place.row === cursor.row && place.column === cursor.column;
    const { classes, notes } = props.lookOf(at);
    const sign = props.isChange && value !== null && value > 0 ? "+" : "";
    const tint = props.isChange && strength > 0 ? "warm" : "cool";
    return (
      // biome-ignore lint/a11y/useAriaPropsSupportedByRole: in a grid, a td is a gridcell
      <td
        key={place.column}
        class={[...classes, tint, isCursor ? "cursor" : ""].join(" ")}
        style={{ "--strength": Math.abs(strength) }}
        tabIndex={isCursor ? 0 : -1}
        aria-selected={contains(region, place)}
        title={notes.join("; ") || undefined}
        onMouseDown={(event) => onPress(event, single(place))}
        onMouseEnter={(event) => event.buttons === 1 && !draft && select({ ...selection, cursor: place })}
        onDblClick={() => !draft && amend()}
      >
        {value === null ? "" : sign + value.toFixed(decimals)}
        {isCursor && draft && (
          <input
            aria-label={`New value of ${props.name}`}
            aria-invalid={draft.isRefused}
            autocomplete="off"
            inputMode="decimal"
            value={draft.text}
            onInput={(event) => setDraft({ ...draft, text: event.currentTarget.value, isRefused: false })}
            onBlur={onLeave}
          />
        )}
      </td>
    );
  }

  const columns = Array.from({ length: size.columns }, (_, column) => column);
  const rows = Array.from({ length: size.rows }, (_, row) => row);
  const wholeColumn = (column: number) => ({
    anchor: { row: size.rows - 1, column },
    cursor: { row: 0, column },
  });
  const wholeRow = (row: number) => ({
    anchor: { row, column: size.columns - 1 },
    cursor: { row, column: 0 },
  });
  const breakpoint = (at: number | undefined) => (at === undefined ? "value" : shown(at, 8));
  return (
    <div class="cell-grid">
      {/* biome-ignore lint/a11y/noNoninteractiveElementToInteractiveRole: ARIA allows a table to be a grid */}
      <table ref={table} role="grid" aria-label={props.name} aria-multiselectable onKeyDown={onKeyDown}>
        {grid.x.length > 0 && (
          <thead>
            <tr>
              <th scope="col" onMouseDown={(event) => onPress(event, everything(size))}>
                {props.corner}
              </th>
              {columns.map((column) => (
                <th key={column} scope="col" onMouseDown={(event) => onPress(event, wholeColumn(column))}>
                  {breakpoint(grid.x[column])}
                </th>
              ))}
            </tr>
          </thead>
        )}
        <tbody>
          {rows.map((row) => (
            <tr key={row}>
              <th scope="row" onMouseDown={(event) => onPress(event, wholeRow(row))}>
                {breakpoint(grid.y[row])}
              </th>
              {columns.map((column) => cell({ row, column }))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
