/** Each channel with its role and its unit, and what keeps it from being read as numbers. */

import { Fragment } from "preact";
import { useState } from "preact/hooks";
import type { Schemas } from "../../api/client";
import { Button } from "../../components/Button";
import { Card } from "../../components/layout";
import { counted, shown } from "../../components/numbers";
import { Select } from "../../forms/choices";
import type { Data } from "../../rows/Rows";
import { sourceChanges } from "../../rows/sourceChanges";
import { useStudy } from "../../state/study";
import { asList, type Table } from "../../state/values";
import { channelNamed, type Role, roleChanges, roleOf, rolesIn } from "./roles";
import { UnitField } from "./UnitField";

type Channel = Schemas["ColumnOut"];

const MIN_CHANNELS_TO_SEARCH = 13;
const ROLES = [
  { value: "", label: "unused" },
  { value: "inputs", label: "input" },
  { value: "outputs", label: "response" },
];

interface Props {
  data: Data;
  plotted: readonly string[];
  onPlot: (plotted: string[]) => void;
}

export function Channels({ data, plotted, onPlot }: Props) {
  const study = useStudy();
  const [search, setSearch] = useState("");
  const currentRoles = () => rolesIn(study.state.value.content as Table);
  const roles = currentRoles();
  const names = [...data.channels, ...data.features].map(({ name }) => name);
  const unknown = [...roles.inputs, ...roles.outputs].filter((name) => !channelNamed(name, names));
  const isFound = ({ name }: { name: string }) => name.toLowerCase().includes(search.trim().toLowerCase());

  const roleSelect = (name: string, options = ROLES) =>
    roles.section && (
      <Select
        label={`Role of ${name}`}
        hideLabel
        value={roleOf(roles, name, names)}
        options={options}
        onChange={(role) => study.change(() => roleChanges(currentRoles(), name, role as Role, names))}
      />
    );
  const togglePlot = (name: string) =>
    onPlot(plotted.includes(name) ? plotted.filter((other) => other !== name) : [...plotted, name]);

  const searchBox = names.length >= MIN_CHANNELS_TO_SEARCH && (
    <input
      type="search"
      aria-label="Find a channel"
      placeholder="Find a channel"
      value={search}
      onInput={(event) => setSearch(event.currentTarget.value)}
    />
  );
  return (
    <Card title="Channels" actions={searchBox}>
      <table class="channels">
        <thead>
          <tr>
            <th>Name</th>
            <th class="role">Role</th>
            <th class="unit">Unit</th>
            <th class="plot">Plot</th>
          </tr>
        </thead>
        <tbody>
          {data.features.filter(isFound).map(({ name, unit }) => (
            <tr key={name}>
              <Name name={name} detail="of each sweep" />
              <td>
                {roleSelect(
                  name,
                  ROLES.filter(({ value }) => value !== "inputs"),
                )}
              </td>
              <td colSpan={2}>{unit}</td>
            </tr>
          ))}
          {data.channels.filter(isFound).map((channel) => {
            const { name, is_numeric: isNumeric } = channel;
            const hasStrayCells = channel.words.length > 0 || channel.fault !== "";
            const canHaveRole = isNumeric || hasStrayCells || roleOf(roles, name, names) !== "";
            return (
              <Fragment key={name}>
                <tr>
                  <Name name={name} detail={detailOf(channel, hasStrayCells)} />
                  <td>{canHaveRole && roleSelect(name)}</td>
                  <td>{isNumeric ? <UnitField name={name} unit={channel.unit} /> : channel.unit}</td>
                  <td class="plot">
                    {isNumeric && (
                      <input
                        type="checkbox"
                        aria-label={`Plot ${name}`}
                        checked={plotted.includes(name)}
                        onChange={() => togglePlot(name)}
                      />
                    )}
                  </td>
                </tr>
                {hasStrayCells && <StrayCells channel={channel} section={data.section} />}
              </Fragment>
            );
          })}
          {unknown.map((name) => (
            <tr key={name}>
              <Name name={name} detail="not in the data" />
              <td>{roleSelect(name)}</td>
              <td colSpan={2} />
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}

function Name({ name, detail }: { name: string; detail: string }) {
  return (
    <th scope="row">
      {/* A long name may break after each underscore or dot. */}
      {name.split(/(?<=[_.])/).flatMap((part, at) => [part, <wbr key={at} />])} <small>{detail}</small>
    </th>
  );
}

function detailOf({ is_numeric, minimum, maximum, missing }: Channel, hasStrayCells: boolean): string {
  if (!is_numeric) return hasStrayCells ? "cannot be read as numbers" : "text";
  if (minimum === null) return "no values";
  const range = minimum === maximum ? `always ${shown(minimum)}` : `${shown(minimum)} to ${shown(maximum)}`;
  return missing > 0 ? `${range}; ${missing.toLocaleString("en")} missing` : range;
}

function StrayCells({ channel, section }: { channel: Channel; section: Data["section"] }) {
  const study = useStudy();
  const path = [section ?? "data", "missing_values"];
  const declareMissing = (text: string) =>
    study.change(() => sourceChanges(study, path, [...asList(study.valueAt(path)), text]));
  return (
    <tr class="stray-cells">
      <td colSpan={4}>
        {channel.fault && <p>{channel.fault}</p>}
        {channel.words.map(({ text, file, row, count }) => (
          <p key={text}>
            <span>
              Row {row} of {file} holds “{text}”
              {count > 1 && `, and so ${count === 2 ? "does" : "do"} ${counted(count - 1, "more row")}`}.
            </span>
            {section && (
              <Button
                label={`Treat “${text}” in ${channel.name} as missing`}
                onClick={() => declareMissing(text)}
              >
                Treat as missing
              </Button>
            )}
          </p>
        ))}
      </td>
    </tr>
  );
}
