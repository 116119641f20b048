/** The unit in which the study takes a channel. A change converts the data, but no number in the study. */

import { useQuestion } from "../../components/useQuestion";
import { TEXT } from "../../forms/codecs";
import { TextField } from "../../forms/TextField";
import { useStudy } from "../../state/study";
import { isTable, type Table } from "../../state/values";
import { mentionsOf } from "./mentions";

export function UnitField({ name, unit }: { name: string; unit: string }) {
  const study = useStudy();
  const { ask, dialog } = useQuestion();
  const path = ["channels", name];
  const stated = study.valueAt([...path, "unit"]);

  async function commit(newUnit: string | null): Promise<void> {
    // A channel without a unit only gets a label, and nothing is converted.
    const mentions = unit ? mentionsOf(name, study.state.value.content as Table) : [];
    if (mentions.length > 0) {
      const body = (
        <>
          <p>
            The data are converted from {unit}. These settings keep their numbers, so those without a unit of
            their own change their meaning. Correct them afterwards.
          </p>
          <ul>
            {mentions.map((mention) => (
              <li key={mention}>{mention}</li>
            ))}
          </ul>
        </>
      );
      const title = `Convert ${name} to ${newUnit ?? "the unit of its file"}?`;
      if (!(await ask({ title, body, answers: ["Convert"] }))) return;
    }
    await study.change(() => {
      const entry = study.valueAt(path);
      const keys: Table = typeof entry === "string" ? { source: entry } : {};
      const { unit: _, ...others } = isTable(entry) ? entry : keys;
      const changed = newUnit ? { ...others, unit: newUnit } : others;
      return [{ path, value: Object.keys(changed).length > 0 ? changed : null }];
    });
  }

  return (
    <>
      <TextField
        id={`channels.${name}.unit`}
        label={`Unit of ${name}`}
        hideLabel
        codec={TEXT}
        value={typeof stated === "string" ? stated : unit}
        onCommit={commit}
      />
      {dialog}
    </>
  );
}
