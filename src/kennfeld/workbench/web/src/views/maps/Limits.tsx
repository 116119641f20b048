/** The limits, each with buttons that move its bound. */
import { useState } from "preact/hooks";
import { TEXT } from "../../forms/codecs";
import { RowKeys } from "../../forms/rowKeys";
import { TextField } from "../../forms/TextField";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import { asList } from "../../state/values";
import { hasBound, withMovedBound } from "./bounds";

const PATH = ["calibrate", "limits"];

interface Row {
  id: number;
  text: string;
}

export function Limits() {
  const { notices } = useApp();
  const study = useStudy();
  const [rowKeys] = useState(() => new RowKeys());
  const texts = () => asList(study.valueAt(PATH)).map(String);

  function currentRows(): Row[] {
    const ids = rowKeys.keysOf(texts());
    return texts().map((text, position) => ({ id: ids[position] ?? -1, text }));
  }

  /** The limit is found by its identity when its turn has come: the list may have closed up by then. */
  function rewrite(id: number, rewritten: (text: string) => string | null): Promise<void> {
    return study.change(() => {
      const wanted = currentRows().map((row) => (row.id === id ? rewritten(row.text) : row.text));
      return [{ path: PATH, value: wanted.filter((text) => text !== null) }];
    });
  }

  async function add(text: string | null): Promise<void> {
    if (text) await study.change(() => [{ path: PATH, value: [...texts(), text] }]);
  }

  function mover(row: Row, direction: 1 | -1) {
    const label = `${direction > 0 ? "Raise" : "Lower"} the bound of ${row.text}`;
    const move = () => notices.attempt(() => rewrite(row.id, (text) => withMovedBound(text, direction)));
    return (
      <button type="button" aria-label={label} title={label} disabled={!hasBound(row.text)} onClick={move}>
        {direction > 0 ? "+" : "−"}
      </button>
    );
  }

  return (
    <fieldset class="limits">
      <legend>Limits</legend>
      {currentRows().map((row, position) => (
        <div key={row.id} class="limit">
          <TextField
            id={`limit ${row.text}`}
            label={`Limit ${position + 1}`}
            hideLabel
            codec={TEXT}
            value={row.text}
            onCommit={(text) => rewrite(row.id, () => text)}
          />
          {mover(row, -1)}
          {mover(row, 1)}
          <button
            type="button"
            class="quiet"
            aria-label={`Remove ${row.text}`}
            title="Remove this limit"
            onClick={() => notices.attempt(() => rewrite(row.id, () => null))}
          >
            ×
          </button>
        </div>
      ))}
      <TextField
        id="new limit"
        label="New limit"
        hideLabel
        placeholder="Add a limit, such as NOx <= 400"
        codec={TEXT}
        value={null}
        onCommit={add}
      />
    </fieldset>
  );
}
