/** The rules that one table must keep, folded away until they are wanted. */
import { useState } from "preact/hooks";
import { Button } from "../../components/Button";
import { SchemaForm } from "../../forms/SchemaForm";
import { useStudy } from "../../state/study";
import { asList, type Path } from "../../state/values";

const RULES = ["resolution", "range", "max_step", "max_change", "monotonic", "max_slope"];
const SHORT_NAMES = { resolution: "step", range: "range", max_step: "jump", max_change: "change" };
const CELL_KEYS = ["edits", "pinned", "locked"];

export function TableRules({ path, name, keys = RULES }: { path: Path; name: string; keys?: string[] }) {
  const study = useStudy();
  const [isOpen, setOpen] = useState(false);
  const given = Object.entries(SHORT_NAMES).flatMap(([key, word]) => {
    const value = study.valueAt([...path, key]);
    return value === undefined ? [] : `${word} ${asList(value).join(" to ")}`;
  });
  // After a change of the axes these may name cells that are gone, which the editor then cannot free.
  const hasCells = CELL_KEYS.some((key) => study.valueAt([...path, key]));
  const dropCells = () => study.change(CELL_KEYS.map((key) => ({ path: [...path, key], value: null })));
  return (
    <>
      <details onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>
          Rules<span class="visually-hidden"> of {name}</span> <span class="muted">{given.join(", ")}</span>
        </summary>
        {isOpen && <SchemaForm path={path} only={keys} />}
      </details>
      {hasCells && (
        <Button kind="quiet" label={`Drop the edits and locks of ${name}`} onClick={dropCells}>
          Drop the edits and locks
        </Button>
      )}
    </>
  );
}
