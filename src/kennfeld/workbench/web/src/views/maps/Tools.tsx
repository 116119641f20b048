/** The buttons that calculate with the selected cells, and lock or free them. */
import { useState } from "preact/hooks";
import { Refusal } from "../../api/client";
import { localDecimalSign } from "../../forms/codecs";
import { typedNumber } from "./clipboard";
import {
  added,
  type Direction,
  type Grid,
  interpolated,
  multiplied,
  type NewValues,
  smoothed,
} from "./operations";
import type { Region } from "./selection";
import type { MapTable } from "./store";

/** In characters. The field grows, since a cut-off step of 0.000061 would read as 0.0000. */
const MIN_AMOUNT_WIDTH = 5;

export type Operation = (grid: Grid, region: Region) => NewValues;

interface Props {
  table: MapTable;
  /** Its argument may throw a `Refusal`, if the amount is no number. */
  onCalculate: (operation: () => Operation) => unknown;
  onCommand: (kind: "lock" | "lock_at_base" | "free") => unknown;
}

/** Unlike `Button`, it takes every click, also while the last is being saved: three clicks add three steps. */
function Tool(props: { title: string; onClick: () => unknown; children: string }) {
  return (
    <button type="button" title={props.title} onClick={props.onClick}>
      {props.children}
    </button>
  );
}

export function Tools({ table, onCalculate, onCommand }: Props) {
  const [amountText, setAmountText] = useState(String(table.step ?? 1).replace(".", localDecimalSign()));

  function withAmount(operation: (grid: Grid, region: Region, amount: number) => NewValues) {
    return () =>
      onCalculate(() => {
        if (!amountText.trim()) throw new Refusal("Enter an amount first.");
        const amount = typedNumber(amountText, localDecimalSign());
        return (grid, region) => operation(grid, region, amount);
      });
  }

  function interpolate(direction: Direction) {
    return () =>
      onCalculate(() => (grid, region) => {
        const hasInnerColumns = direction !== "y" && region.right - region.left > 1;
        const hasInnerRows = direction !== "x" && region.bottom - region.top > 1;
        if (!hasInnerColumns && !hasInnerRows) {
          throw new Refusal("Select at least three cells in that direction. Those at the ends stay.");
        }
        return interpolated(grid, region, direction);
      });
  }

  const subtracted = (grid: Grid, region: Region, amount: number) => added(grid, region, -amount);
  return (
    <div class="tools">
      <fieldset aria-label="Arithmetic">
        <input
          type="text"
          aria-label="Amount"
          title="The amount to add or subtract, or the factor"
          inputMode="decimal"
          autocomplete="off"
          size={Math.max(MIN_AMOUNT_WIDTH, amountText.length)}
          value={amountText}
          onInput={(event) => setAmountText(event.currentTarget.value)}
        />
        <Tool title="Add the amount to the selected cells" onClick={withAmount(added)}>
          Add
        </Tool>
        <Tool title="Subtract the amount from the selected cells" onClick={withAmount(subtracted)}>
          Subtract
        </Tool>
        <Tool title="Multiply the selected cells by the amount" onClick={withAmount(multiplied)}>
          Multiply
        </Tool>
      </fieldset>
      {table.x.length > 0 && (
        <fieldset aria-label="Shape">
          <Tool
            title="Move each cell halfway to the line between its neighbours"
            onClick={() => onCalculate(() => smoothed)}
          >
            Smooth
          </Tool>
          <Tool title="Fill the selection from its corners" onClick={interpolate("both")}>
            Interpolate
          </Tool>
          {table.y.length > 0 && (
            <>
              <Tool title="Interpolate each row between its ends" onClick={interpolate("x")}>
                in rows
              </Tool>
              <Tool title="Interpolate each column between its ends" onClick={interpolate("y")}>
                in columns
              </Tool>
            </>
          )}
        </fieldset>
      )}
      <fieldset aria-label="Locks">
        <Tool
          title="Keep the selected cells as they are, and find the others again"
          onClick={() => onCommand("lock")}
        >
          Lock
        </Tool>
        {table.base && (
          <Tool
            title="Keep the base's values in the selected cells"
            onClick={() => onCommand("lock_at_base")}
          >
            Lock at base
          </Tool>
        )}
        <Tool
          title="Take back the edits and locks of the selected cells (Delete)"
          onClick={() => onCommand("free")}
        >
          Free
        </Tool>
      </fieldset>
    </div>
  );
}
