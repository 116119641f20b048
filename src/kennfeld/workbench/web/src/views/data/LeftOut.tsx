/** The exclusions and the filters, and how many rows each step leaves out. */

import { useRef } from "preact/hooks";
import { Button } from "../../components/Button";
import { Card } from "../../components/layout";
import { SchemaForm } from "../../forms/SchemaForm";
import type { Data } from "../../rows/Rows";
import { type Study, useStudy } from "../../state/study";
import { asList } from "../../state/values";
import { type Exclusion, reasonOf, subjectOf, without } from "./exclusions";

type Section = "data" | "logs";

/** A second click that comes this soon is part of a double click, and would hit the next entry. */
const DOUBLE_CLICK_MS = 500;

export function exclusionsIn(study: Study, section: Section): Exclusion[] {
  return asList(study.valueAt([section, "exclude"])) as Exclusion[];
}

export function Excluded({ section }: { section: Section }) {
  const study = useStudy();
  const list = useRef<HTMLDivElement>(null);
  const lastRestored = useRef(Number.NEGATIVE_INFINITY);
  const entries = exclusionsIn(study, section);

  async function restore(entry: Exclusion): Promise<void> {
    if (performance.now() - lastRestored.current < DOUBLE_CLICK_MS) return;
    lastRestored.current = performance.now();
    await study.change(() => {
      const others = without(exclusionsIn(study, section), entry);
      return [{ path: [section, "exclude"], value: others.length > 0 ? others : null }];
    });
    list.current?.focus(); // the button is gone
  }

  return (
    <Card title="Excluded">
      <div ref={list} tabIndex={-1} class="excluded">
        {entries.length === 0 && (
          <p class="help">Nothing. Select rows in a plot or in the table to exclude them.</p>
        )}
        {entries.map((entry, position) => (
          <div key={`${position} ${subjectOf(entry)}`}>
            <span>
              {subjectOf(entry)} <small>{reasonOf(entry)}</small>
            </span>
            <Button kind="quiet" label={`Restore ${subjectOf(entry)}`} onClick={() => restore(entry)}>
              Restore
            </Button>
          </div>
        ))}
      </div>
    </Card>
  );
}

export function Filters({ section }: { section: Section }) {
  return (
    <Card title="Filters">
      <SchemaForm path={[section]} only={["keep", "missing_values"]} />
    </Card>
  );
}

export function Steps({ data }: { data: Data }) {
  if (data.steps.length <= 1 && data.notes.length === 0) return null;
  return (
    <Card title="From the files to these rows">
      <table class="steps">
        <tbody>
          {data.steps.map(({ action, effect, rows }) => (
            <tr key={`${action} ${effect}`}>
              <th scope="row">{action}</th>
              <td>
                {rows.toLocaleString("en")} {effect}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {data.notes.map((note) => (
        <p key={note} class="help">
          {note}
        </p>
      ))}
    </Card>
  );
}
