/** One table with its tools. Everything here acts on the selection, which is always marked. */

import { useState } from "preact/hooks";
import { Refusal } from "../../api/client";
import { Button } from "../../components/Button";
import { shown } from "../../components/numbers";
import { Select } from "../../forms/choices";
import { useApp } from "../../state/app";
import { CellGrid, type CellLook } from "./CellGrid";
import { type NewValues, sizeOf } from "./operations";
import { cellAt, placesIn, regionOf, single } from "./selection";
import { differences } from "./shading";
import type { MapsStore, MapTable } from "./store";
import { type Operation, Tools } from "./Tools";
import { type Entry, useEntries } from "./useEntries";

const VALUES = "Values";
export const CHANGE = "Change from the base";
const BASE = "Base";

function layersOf(table: MapTable): Record<string, (number | null)[]> {
  const ofBase = table.base ? { [CHANGE]: differences(table.base, table.values), [BASE]: table.base } : null;
  return { [VALUES]: table.values, ...ofBase, ...table.layers };
}

function lookOf(table: MapTable, cell: number, isStale: boolean, entry: Entry | undefined): CellLook {
  const look: CellLook = { classes: [], notes: [] };
  function add(name: string, note: string): void {
    look.classes.push(name);
    look.notes.push(note);
  }
  if (entry) add(entry.reason ? "refused" : "pending", "not saved");
  if (table.edited.includes(cell)) add("edited", "edited");
  if (table.pinned.includes(cell)) add("locked", "locked");
  if (table.kept_at_base.includes(cell)) add("locked", "locked at the base");
  const mark = table.marks[cell];
  if (mark) add("unbacked", mark);
  for (const [rule, cells] of Object.entries(isStale ? {} : table.broken)) {
    if (cells.includes(cell)) add("broken", `breaks ${rule}`);
  }
  return look;
}

function placeOf(table: MapTable, cell: number): string {
  const { columns } = sizeOf(table);
  const at = [table.x[cell % columns], table.y[Math.floor(cell / columns)]].filter((at) => at !== undefined);
  return at.length ? `${table.label} at ${at.map((each) => shown(each, 8)).join(", ")}` : table.label;
}

export function TableEditor({ store, table }: { store: MapsStore; table: MapTable }) {
  const { router } = useApp();
  const [selection, setSelection] = useState(single({ row: 0, column: 0 }));
  const [message, setMessage] = useState({ text: "", isProblem: false });
  const { entries, enter, keepUnsaved, discard } = useEntries(store, table.label);

  const layers = layersOf(table);
  const wanted = router.param("layer") ?? VALUES;
  const layer = wanted in layers ? wanted : VALUES;
  const isStale = store.maps.value?.is_stale ?? true;
  const size = sizeOf(table);
  const region = regionOf(selection);
  const selected = placesIn(region).map((place) => cellAt(place, size));
  const cursor = cellAt(selection.cursor, size);

  let frozenReason = "";
  if (table.entry === "refused") frozenReason = `${table.label} is ${table.origin}, and cannot be edited.`;
  if (isStale) frozenReason = "These values are out of date. Solve again to edit them.";
  const typingReason = layer === VALUES ? "" : `Show “${VALUES}” to type or paste.`;

  const entryOf = (cell: number) =>
    layer === VALUES ? entries.findLast((own) => own.values.has(cell)) : undefined;
  const numbers = (layers[layer] ?? []).map((value, cell) => entryOf(cell)?.values.get(cell) ?? value);
  const look = (cell: number) => lookOf(table, cell, isStale, entryOf(cell));
  const showProblem = (text: string) => setMessage({ text, isProblem: true });

  async function attempt(step: () => Promise<void>): Promise<void> {
    showProblem("");
    try {
      if (frozenReason) throw new Refusal(frozenReason);
      await step();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      showProblem(error.message);
    }
  }

  /** Locked cells are passed over, and the results are rounded to the ECU's step. Both are said. */
  function calculate(operation: () => Operation): Promise<void> {
    return attempt(async () => {
      const newValuesOf = operation();
      let wantedValues: NewValues = new Map();
      await store.act((maps) => {
        const latest = maps.tables.find((each) => each.label === table.label) ?? table;
        wantedValues = newValuesOf(latest, region);
        const locked =
          latest.entry === "edits" ? [...latest.pinned, ...latest.kept_at_base] : latest.kept_at_base;
        for (const cell of locked) wantedValues.delete(cell);
        return {
          kind: "enter",
          label: table.label,
          values: Object.fromEntries(wantedValues),
          rounding: true,
        };
      });
      const passedOver = selected.length - wantedValues.size;
      const result = store.maps.peek()?.tables.find((each) => each.label === table.label)?.values ?? [];
      const isRounded = [...wantedValues].some(
        ([cell, value]) => shown(value, 9) !== shown(result[cell] ?? value, 9),
      );
      const notes = [
        passedOver > 0 && `${passedOver} of the selected cells are locked, and stay.`,
        isRounded && table.entry === "edits" && "Rounded to values that the table can hold.",
      ];
      setMessage({ text: notes.filter(Boolean).join(" "), isProblem: false });
    });
  }

  const command = (kind: "lock" | "lock_at_base" | "free") =>
    attempt(() => store.act(() => ({ kind, label: table.label, cells: selected })));

  const facts = [
    selected.length > 1 ? `${selected.length} cells selected` : placeOf(table, cursor),
    selected.length === 1 && `value ${shown(table.values[cursor] ?? 0, 8)}`,
    selected.length === 1 && table.base && `base ${shown(table.base[cursor] ?? 0, 8)}`,
    ...(selected.length === 1 ? look(cursor).notes : []),
  ];
  return (
    <div class="table-editor">
      <div class="row table-head">
        <span>
          <strong>{table.quantity || table.label}</strong>
          {table.unit && ` [${table.unit}]`}
          <span class="muted">
            , {table.origin}
            {table.step !== null && `, in steps of ${shown(table.step, 8)}`}
          </span>
        </span>
        {Object.keys(layers).length > 1 && (
          <Select
            label="Show"
            value={layer}
            options={Object.keys(layers)}
            onChange={(layer) => router.setParams({ layer })}
          />
        )}
      </div>
      {table.entry !== "refused" && <Tools table={table} onCalculate={calculate} onCommand={command} />}
      <CellGrid
        name={table.label}
        corner={table.axes.toReversed().join(" \\ ")}
        grid={table}
        numbers={numbers}
        isChange={layer === CHANGE}
        lookOf={look}
        selection={selection}
        onSelect={setSelection}
        readOnlyReason={frozenReason || typingReason}
        onEnter={(values) => enter(values, placeOf(table, Math.min(...values.keys())))}
        onDelete={() => command("free")}
        onProblem={showProblem}
        onLeftUnsaved={(text) => keepUnsaved(text, selected, placeOf(table, cursor))}
      />
      <p class="cell-facts" aria-live="polite">
        {facts.filter(Boolean).join(" · ")}{" "}
        <span class={message.isProblem ? "problem" : undefined}>{message.text}</span>
      </p>
      {entries
        .filter((entry) => entry.reason)
        .map((entry) => (
          <div key={entry.id} class="row refused-entry" role="alert">
            <span class="problem">{entry.reason}</span>
            {entry.canBeRounded && (
              <Button onClick={() => enter(entry.values, entry.place, true)}>Take the nearest values</Button>
            )}
            <Button onClick={() => discard(entry)}>Discard</Button>
          </div>
        ))}
      <Legend table={table} />
    </div>
  );
}

function Legend({ table }: { table: MapTable }) {
  const keys =
    table.entry === "locks"
      ? "A value that you type or paste locks its cell, and the others are found again."
      : "Type or paste; Shift or a drag selects; Delete frees.";
  return (
    <p class="cell-legend help">
      {table.entry === "edits" && <span class="edited">edited</span>}
      {table.entry !== "refused" && <span class="locked">locked</span>}
      {table.entry === "edits" && <span class="broken">breaks a limit</span>}
      <span class="unbacked">not backed by measurements</span>
      {table.entry !== "refused" && keys}
    </p>
  );
}
