/** One input of the model: its role in the calibration, and the settings of that role. */

import type { Schemas } from "../../api/client";
import { Button } from "../../components/Button";
import { shown } from "../../components/numbers";
import { Select } from "../../forms/choices";
import { NUMBER, NUMBERS, TEXT } from "../../forms/codecs";
import { TextField } from "../../forms/TextField";
import { useStudy } from "../../state/study";
import type { Change } from "../../state/values";
import { FunctionSetup } from "./FunctionSetup";
import { type Label, LabelPicker } from "./LabelPicker";
import {
  axisNames,
  keysOfFunction,
  ownBreakpoints,
  type Role,
  roleOf,
  spelling,
  type TableKeys,
  withRole,
} from "./roles";
import { sectionOf } from "./section";
import { TableRules } from "./TableRules";

/** What each input had in its earlier roles, so that going back to one restores it. */
export interface Remembered {
  breakpoints: Record<string, number[]>;
  fixed: Record<string, number>;
  maps: Record<string, TableKeys>;
  functions: Record<string, Change[]>;
}

interface Props {
  input: Schemas["ModelInput"];
  inputs: Schemas["ModelInput"][];
  labels: Label[];
  builtInFunctions: string[];
  remembered: Remembered;
  breakpointsOf: (name: string) => number[];
}

const ROLES: { value: Role; label: string }[] = [
  { value: "x", label: "is the x axis" },
  { value: "y", label: "is the y axis" },
  { value: "axis", label: "is a further axis" },
  { value: "map", label: "is a map" },
  { value: "function", label: "is an ECU function" },
  { value: "fixed", label: "is fixed" },
];

export function InputRole({ input, inputs, labels, builtInFunctions, remembered, breakpointsOf }: Props) {
  const study = useStudy();
  const section = sectionOf(study);
  const name = spelling(section, input.name);
  const role = roleOf(section, name);
  const { low, high, unit } = input;

  const breakpoints = ownBreakpoints(section, name);
  const fixed = section.fixed?.[name];
  const map = section.maps?.[name];
  if (breakpoints) remembered.breakpoints[name] = breakpoints;
  if (fixed !== undefined) remembered.fixed[name] = fixed;
  if (map) remembered.maps[name] = map;
  if (role === "function") remembered.functions[name] = keysOfFunction(section, name);

  function choose(chosen: string): Promise<void> {
    const middle = Number(shown(((low ?? 0) + (high ?? 0)) / 2, 3));
    const defaults = {
      breakpoints: breakpointsOf,
      fixed: remembered.fixed[name] ?? middle,
      map: remembered.maps[name] ?? {},
      function: remembered.functions[name],
    };
    return study.change(() => withRole(sectionOf(study), name, chosen as Role, defaults));
  }

  // There is no y axis without an x axis, and no further one without both.
  const otherAxes = axisNames(section).filter((other) => other !== name).length;
  const neededAxes: Partial<Record<Role, number>> = { y: 1, axis: 2 };
  const options = ROLES.filter(({ value }) => value === role || otherAxes >= (neededAxes[value] ?? 0));
  const isMode = Boolean(section.modes?.[name]);
  const isAxis = (role === "x" || role === "y" || role === "axis") && !isMode;
  const measured =
    low === null || high === null ? "" : `Measured from ${shown(low, 4)} to ${shown(high, 4)} ${unit}`;

  return (
    <div class="input-role">
      <div class="input-head">
        <strong title={measured}>{name}</strong>
        <Select
          label={`Role of ${name}`}
          hideLabel
          value={role}
          options={role ? options : [{ value: "", label: "has no role yet" }, ...options]}
          disabled={isMode}
          onChange={choose}
        />
      </div>
      {isAxis && !Array.isArray(section.axes) && (
        <TextField
          id={`calibrate.axes.${name}`}
          label={`Breakpoints of ${name}`}
          hideLabel
          unit={unit}
          help={measured}
          codec={NUMBERS}
          value={breakpoints}
          onCommit={(points) => study.set(["calibrate", "axes", name], points ?? [])}
        />
      )}
      {isAxis && Array.isArray(section.axes) && <p class="help">Breakpoints from the base dataset.</p>}
      {role === "fixed" && (
        <TextField
          id={`calibrate.fixed.${name}`}
          label={`Value of ${name}`}
          hideLabel
          unit={unit}
          help={measured}
          codec={NUMBER}
          value={fixed}
          onCommit={(value) => study.set(["calibrate", "fixed", name], value)}
        />
      )}
      {map && <MapKeys name={name} keys={map} labels={labels} />}
      {role === "function" && (
        <FunctionSetup inputs={inputs} builtInFunctions={builtInFunctions} name={name} labels={labels} />
      )}
    </div>
  );
}

function MapKeys({ name, keys, labels }: { name: string; keys: TableKeys; labels: Label[] }) {
  const study = useStudy();
  const path = ["calibrate", "maps", name];
  const isMissing = labels.length > 0 && !labels.some((each) => each.label === (keys.label ?? name));
  const pick = ({ label }: Label) =>
    study.change([
      { path: [...path, "label"], value: label },
      { path: [...path, "new"], value: null },
    ]);
  return (
    <>
      <div class="with-picker">
        <TextField
          id={`calibrate.maps.${name}.label`}
          label={`Label of ${name}`}
          hideLabel
          placeholder={`Label: ${name}`}
          codec={TEXT}
          value={keys.label}
          onCommit={(label) => study.set([...path, "label"], label)}
        />
        {labels.length > 0 && (
          <LabelPicker
            title={`Pick the label of ${name}`}
            labels={labels.filter((each) => each.kind !== "value")}
            onPick={pick}
          />
        )}
      </div>
      {isMissing && !keys.new && (
        <p class="help">
          The base has no such label. Pick one, or{" "}
          <Button kind="quiet" onClick={() => study.set([...path, "new"], true)}>
            add it as a new one
          </Button>
        </p>
      )}
      <TableRules path={path} name={name} />
    </>
  );
}
