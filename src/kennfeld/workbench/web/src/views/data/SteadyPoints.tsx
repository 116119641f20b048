/** From a log to steady points: the bands, and the limits on the points' spread. */

import { useState } from "preact/hooks";
import { Card } from "../../components/layout";
import { shown } from "../../components/numbers";
import { useQuestion } from "../../components/useQuestion";
import { Select } from "../../forms/choices";
import { NUMBER } from "../../forms/codecs";
import { SchemaForm } from "../../forms/SchemaForm";
import { TextField } from "../../forms/TextField";
import type { Data } from "../../rows/Rows";
import { sourceChanges } from "../../rows/sourceChanges";
import { useStudy } from "../../state/study";
import { asList, isTable, type Table } from "../../state/values";
import { channelNamed, rolesIn } from "./roles";
import { SPREAD_ENDING, spreadLimit, withSpreadLimit } from "./spread";

const STEADY = ["data", "steady"];
const BAND = [...STEADY, "band"];
const KEEP = [...STEADY, "keep"];

/** `data` is null while the files cannot be read. */
export function SteadyPoints({ data }: { data: Data | null }) {
  const study = useStudy();
  const hasSteady = study.valueAt(STEADY) !== undefined;
  return (
    <Card title="Steady points">
      <p class="help">
        {hasSteady
          ? "Each stretch in which all watched channels stay within their band becomes one point."
          : "To reduce the log to steady points, give a channel the band within which it counts as settled."}
      </p>
      <Bands data={data} />
      {hasSteady && <SchemaForm path={STEADY} only={["duration", "average"]} />}
      {hasSteady && data && <SpreadLimits data={data} />}
      {hasSteady && <SchemaForm path={STEADY} only={["keep"]} />}
    </Card>
  );
}

/** Every band that the study has is listed, whatever the role of its channel. */
function Bands({ data }: { data: Data | null }) {
  const study = useStudy();
  const { ask, dialog } = useQuestion();
  const [added, setAdded] = useState<string[]>([]);
  const currentBands = (): Table => {
    const bands = study.valueAt(BAND);
    return isTable(bands) ? bands : {};
  };
  const bands = currentBands();
  const channels = data?.logs[0]?.channels ?? [];
  const names = channels.map(({ name }) => name);
  const { inputs } = rolesIn(study.state.value.content as Table);

  // By the channel's own name, the name that the study gives its band.
  const listed = new Map<string, string>();
  for (const written of [
    ...inputs.filter((name) => channelNamed(name, names)),
    ...added,
    ...Object.keys(bands),
  ]) {
    listed.set(channelNamed(written, names) ?? written, written);
  }

  async function setBand(name: string, width: number | null): Promise<void> {
    setAdded([...added, name]); // the field stays when it is emptied
    const isLastBand = Object.keys(currentBands()).every((other) => other === name);
    if (width === null && !(name in currentBands())) return;
    if (width !== null || !isLastBand)
      return study.change(() => sourceChanges(study, [...BAND, name], width));

    if (study.valueAt(KEEP) !== undefined) {
      const body = <p>Without a band there are no steady points. Their filters go too.</p>;
      if (!(await ask({ title: "Use every row of the log?", body, answers: ["Remove them"] }))) return;
    }
    await study.change(() => [{ path: STEADY, value: null }]);
  }

  const unlisted = names.filter((name) => !listed.has(name));
  return (
    <div class="number-fields">
      {[...listed].map(([name, written]) => (
        <TextField
          key={name}
          id={`data.steady.band.${name}`}
          label={`Band of ${name}`}
          unit={channels.find((channel) => channel.name === name)?.unit || " "}
          placeholder="not watched"
          codec={NUMBER}
          value={typeof bands[written] === "number" ? bands[written] : null}
          onCommit={(width) => setBand(written, width)}
        />
      ))}
      <AddChannel label="Watch a channel" names={unlisted} onAdd={(name) => setAdded([...added, name])} />
      {dialog}
    </div>
  );
}

function SpreadLimits({ data }: { data: Data }) {
  const study = useStudy();
  const [added, setAdded] = useState<string[]>([]);
  const conditions = () => asList(study.valueAt(KEEP)).map(String);
  const { outputs } = rolesIn(study.state.value.content as Table);
  const spreads = data.channels
    .filter(({ name }) => name.endsWith(SPREAD_ENDING))
    .map((channel) => ({ ...channel, name: channel.name.slice(0, -SPREAD_ENDING.length) }));
  const isListed = (name: string) =>
    outputs.includes(name) || added.includes(name) || spreadLimit(conditions(), name) !== null;

  function setLimit(name: string, limit: number | null): Promise<void> {
    setAdded([...added, name]);
    return study.change(() => {
      const changed = withSpreadLimit(conditions(), name, limit);
      return [{ path: KEEP, value: changed.length > 0 ? changed : null }];
    });
  }

  if (spreads.length === 0) return null;
  const unlisted = spreads.map(({ name }) => name).filter((name) => !isListed(name));
  return (
    <div class="number-fields">
      <h3>Largest spread within a point</h3>
      <p class="help">A point is left out if the standard deviation of its readings is larger.</p>
      {spreads
        .filter(({ name }) => isListed(name))
        .map(({ name, unit, maximum }) => (
          <TextField
            key={name}
            id={`data.steady.keep.${name}`}
            label={`Spread of ${name}`}
            unit={unit || " "}
            placeholder={`now up to ${shown(maximum, 2)}`}
            codec={NUMBER}
            value={spreadLimit(conditions(), name)}
            onCommit={(limit) => setLimit(name, limit)}
          />
        ))}
      <AddChannel label="Limit a channel" names={unlisted} onAdd={(name) => setAdded([...added, name])} />
    </div>
  );
}

/** Arrow keys change a closed list at once, so the choice takes effect only with the button. */
function AddChannel({
  label,
  names,
  onAdd,
}: {
  label: string;
  names: string[];
  onAdd: (name: string) => void;
}) {
  const [chosen, setChosen] = useState("");
  const name = names.includes(chosen) ? chosen : names[0];
  if (name === undefined) return null;
  return (
    <div class="add-channel">
      <Select label={label} value={name} options={names} onChange={setChosen} />
      <button type="button" aria-label={`${label}: add`} onClick={() => onAdd(name)}>
        Add
      </button>
    </div>
  );
}
