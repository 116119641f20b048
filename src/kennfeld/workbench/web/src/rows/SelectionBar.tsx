/** What is selected, and the way to exclude it. It keeps its height, so that no plot moves under the pointer. */

import { useState } from "preact/hooks";
import { Button } from "../components/Button";
import { counted, shown } from "../components/numbers";
import { useApp } from "../state/app";
import type { Rows } from "./Rows";
import { useRows } from "./RowsProvider";
import { listRows, NOTHING, type Selection } from "./selection";
import "./rows.css";

export function SelectionBar({ rows }: { rows: Rows }) {
  const { notices } = useApp();
  const { selection, exclude } = useRows();
  const [reason, setReason] = useState("");
  const [isExcluding, setExcluding] = useState(false);
  const current = selection.value;
  const isEmpty = current.rows.size === 0 && !current.stretch;
  const text = isEmpty
    ? "Nothing is selected. Click or drag in a plot; Shift adds."
    : describe(current, rows);

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    if (isEmpty || isExcluding) return;
    setExcluding(true);
    await notices.attempt(async () => {
      await exclude(reason.trim());
      setReason("");
    });
    setExcluding(false);
  }

  return (
    <form
      class={isEmpty ? "selection-bar" : "selection-bar has-selection"}
      aria-label="Selection"
      onSubmit={submit}
    >
      <span role="status" title={text}>
        {text}
      </span>
      {rows.data.section ? (
        <>
          <input
            type="text"
            aria-label="Reason to exclude"
            placeholder="Reason, for the report"
            autocomplete="off"
            value={reason}
            onInput={(event) => setReason(event.currentTarget.value)}
          />
          <button type="submit" aria-disabled={isEmpty} aria-busy={isExcluding}>
            Exclude
          </button>
        </>
      ) : (
        <span class="muted">The study makes these rows, so they cannot be excluded.</span>
      )}
      <Button
        kind="quiet"
        label="Clear the selection"
        disabled={isEmpty}
        onClick={() => {
          selection.value = NOTHING;
        }}
      >
        Clear
      </Button>
    </form>
  );
}

function describe({ rows: numbers, stretch }: Selection, { data }: Rows): string {
  const amount = counted(numbers.size, data.are_steady_points ? "steady point" : "row");
  if (!stretch) return `${amount} selected: ${listRows(numbers)}`;
  const times = `${shown(stretch.start, 13)} s to ${shown(stretch.end, 13)} s`;
  return `${times} of ${data.logs[stretch.log]?.path} selected, ${data.are_steady_points ? "touching" : "with"} ${amount}`;
}
