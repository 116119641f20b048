/** An input that the ECU computes: its formula, and which of the labels in it are optimised. */
import { Checkbox } from "../../forms/choices";
import { TEXT } from "../../forms/codecs";
import { TextField } from "../../forms/TextField";
import { useStudy } from "../../state/study";
import { type Label, LabelPicker } from "./LabelPicker";
import { calledIn, formulasOf, guessedLookup, type MeasuredInput, namesIn, roleOf, spelling } from "./roles";
import { sectionOf } from "./section";
import { TableRules } from "./TableRules";

/** About what fits the field. A longer formula is also written out below it. */
const VISIBLE_CHARACTERS = 26;
const PARAMETER_RULES = ["start", "range", "resolution", "pinned"];

interface Props {
  name: string;
  labels: Label[];
  inputs: MeasuredInput[];
  builtInFunctions: string[];
}

export function FunctionSetup({ name, labels, inputs, builtInFunctions }: Props) {
  const study = useStudy();
  const section = sectionOf(study);
  const own = section.functions?.[name] ?? "";
  const byMode: [string, string][] = typeof own === "string" ? [["", own]] : Object.entries(own);

  const isSetByEcu = (input: MeasuredInput) =>
    ["map", "function"].includes(roleOf(section, spelling(section, input.name)));
  const variables = inputs.filter((input) => !isSetByEcu(input));
  const formula = formulasOf(section, name).join(" ");
  const isValue = (label: string) =>
    section.parameters?.[label] || labels.some((each) => each.label === label && each.kind === "value");
  // A table that no function uses any more is listed under the first, so that it can be removed.
  const functions = Object.keys(section.functions ?? {});
  const used = functions.flatMap((other) => formulasOf(section, other)).flatMap(namesIn);
  const unused = (key: "tables" | "parameters") =>
    functions[0] === name ? Object.keys(section[key] ?? {}).filter((label) => !used.includes(label)) : [];
  const tables = calledIn(formula).filter((called) => !builtInFunctions.includes(called));
  const rows = [
    ...[...tables, ...unused("tables")].map((label) => ({ label, key: "tables" })),
    ...[...namesIn(formula).filter(isValue), ...unused("parameters")].map((label) => ({
      label,
      key: "parameters",
    })),
  ];

  return (
    <>
      {byMode.map(([mode, text]) => {
        const path = ["calibrate", "functions", name, ...(mode ? [mode] : [])];
        const append = ({ label, breakpoints }: Label) =>
          study.change(() => {
            const term = guessedLookup(label, breakpoints, variables);
            const before = study.valueAt(path);
            return [{ path, value: before ? `${before} + ${term}` : term }];
          });
        return (
          <div key={mode} class="with-picker">
            <TextField
              id={path.join(".")}
              label={`Function of ${name}${mode && ` in ${mode}`}`}
              hideLabel={!mode}
              help={text.length > VISIBLE_CHARACTERS ? text : undefined}
              codec={TEXT}
              value={text}
              onCommit={(value) => study.set(path, value ?? "")}
            />
            {labels.length > 0 && (
              <LabelPicker title={`Add a label to the function of ${name}`} labels={labels} onPick={append} />
            )}
          </div>
        );
      })}
      {rows.map(({ label, key }) => {
        const path = ["calibrate", key, label];
        const isOptimised = study.valueAt(path) !== undefined;
        let note = labels.some((each) => each.label === label) ? "" : "not in the base";
        if (labels.length === 0) note = "";
        if (!used.includes(label)) note = "in no function";
        return (
          <div key={label} class="function-label">
            <Checkbox
              label={`Optimise ${label}`}
              checked={isOptimised}
              onChange={(isWanted) => study.set(path, isWanted ? {} : null)}
            />{" "}
            <span class="help">{note}</span>
            {isOptimised && (
              <TableRules
                path={path}
                name={label}
                keys={key === "parameters" ? PARAMETER_RULES : undefined}
              />
            )}
          </div>
        );
      })}
    </>
  );
}
