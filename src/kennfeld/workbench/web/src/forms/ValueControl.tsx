/** The controls for a single value. */
import { Refusal } from "../api/client";
import { useStudy } from "../state/study";
import type { Value } from "../state/values";
import { Checkbox, Select } from "./choices";
import { asOperand, type Codec, NUMBER, NUMBERS, parseNumber } from "./codecs";
import { type ControlProps, useProblem, useSave } from "./controlProps";
import { FilePicker } from "./FilePicker";
import { Labelled } from "./Labelled";
import { knownNames } from "./names";
import type { Shape, ShapeOf } from "./shapes";
import { idOf } from "./slots";
import { TextField } from "./TextField";

const JSON_TEXT: Codec<Value> = {
  show: (value) => JSON.stringify(value),
  parse(text) {
    try {
      return JSON.parse(text);
    } catch {
      throw new Refusal('Write this as JSON, such as {"kind": "gp"} or [5, 5].');
    }
  },
};

function codecOf(shape: Shape): Codec<Value> {
  if (shape.kind === "number") return { show: String, parse: NUMBER.parse };
  if (shape.kind === "numbers") {
    return { show: (value) => [value].flat().join(" "), parse: (text) => parseNumbers(text, shape) };
  }
  if (shape.kind !== "text") return JSON_TEXT;
  const looksNumeric = (text: string) => shape.or_number && /^[-+−]?[\d.,]+(e[-+]?\d+)?$/i.test(text);
  return { show: String, parse: (text) => (looksNumeric(text) ? parseNumber(text) : text) };
}

function parseNumbers(text: string, shape: ShapeOf<"numbers">): Value {
  const numbers = NUMBERS.parse(text);
  if (shape.count && numbers.length !== shape.count) {
    throw new Refusal(`Give ${shape.count} numbers, with a space between them.`);
  }
  return shape.or_single && numbers.length === 1 ? Number(numbers[0]) : numbers;
}

/** Texts, numbers, files, and anything that has no better control. */
export function TypedControl({ slot, shape, fallback, example, isRequired, ...labels }: ControlProps) {
  const study = useStudy();
  const save = useSave(slot);
  const codec = codecOf(shape);
  const value = slot.read();
  const common = { ...labels, id: idOf(slot), problem: useProblem(slot) };

  let placeholder = isRequired ? "Needed" : "";
  if (example) placeholder = `such as ${example}`;
  if (fallback !== null && fallback !== undefined && fallback !== "")
    placeholder = codec.show(fallback as Value);

  if (shape.kind !== "text") {
    return <TextField {...common} value={value} codec={codec} placeholder={placeholder} onCommit={save} />;
  }
  if (shape.endings.length) {
    const name = value === undefined ? null : String(value);
    return (
      <FilePicker
        {...common}
        value={name}
        endings={shape.endings}
        placeholder={placeholder}
        onChange={save}
      />
    );
  }

  const names = knownNames(study, shape.names);
  // Until there are data, the study may have channels of which the page knows nothing.
  const areAllKnown =
    names.length > 0 && (shape.names === "factors" || study.state.value.channels.length > 0);
  if (areAllKnown && !shape.is_formula) {
    const options = [{ value: "", label: isRequired ? "Choose…" : "Default" }, ...names];
    return (
      <Select
        {...common}
        value={String(value ?? "")}
        options={options}
        onChange={(name) => save(name || null)}
      />
    );
  }
  const suggestions = [...shape.suggestions, ...(shape.is_formula ? names.map(asOperand) : names)];
  return (
    <TextField
      {...common}
      value={value}
      codec={codec}
      placeholder={placeholder || (shape.is_formula ? "A response, or a formula" : "")}
      suggestions={suggestions.length ? suggestions : undefined}
      onCommit={save}
    />
  );
}

export function ChoiceControl(props: ControlProps<ShapeOf<"choice">>) {
  const { slot, shape, fallback, isRequired, showPaper, ...labels } = props;
  const save = useSave(slot);
  const chosen = String(slot.read() ?? fallback ?? "");
  const options = shape.options
    .filter((option) => showPaper || !option.is_for_paper || String(option.value) === chosen)
    .map((option) => ({ value: String(option.value), label: option.label }));
  if (fallback === null || fallback === undefined) {
    options.unshift({ value: "", label: isRequired ? "Choose…" : "Default" });
  }
  const choose = (text: string) =>
    save(shape.options.find((each) => String(each.value) === text)?.value ?? null);
  return <Select {...labels} value={chosen} options={options} problem={useProblem(slot)} onChange={choose} />;
}

/** Any number of a few options. */
export function ChoicesControl({ slot, shape, fallback }: ControlProps<ShapeOf<"choice">>) {
  const study = useStudy();
  const chosen = () => [slot.read() ?? (fallback as Value | null) ?? []].flat();
  const toggle = (value: Value, isOn: boolean) =>
    study.change(() => {
      const others = chosen().filter((other) => other !== value);
      const wanted = isOn ? [...others, value] : others;
      // Without the key, the default would come back.
      return slot.changes(wanted.length || fallback ? wanted : null);
    });
  return (
    <div class="row">
      {shape.options.map(({ value, label }) => (
        <Checkbox
          key={value}
          label={label}
          checked={chosen().includes(value)}
          onChange={(isOn) => toggle(value, isOn)}
        />
      ))}
    </div>
  );
}

export function FlagControl({ slot, fallback, ...labels }: ControlProps<ShapeOf<"flag">>) {
  const save = useSave(slot);
  const options = [
    { value: "true", label: "Yes" },
    { value: "false", label: "No" },
  ];
  if (typeof fallback !== "boolean") options.unshift({ value: "", label: "Default" });
  return (
    <Select
      {...labels}
      value={String(slot.read() ?? fallback ?? "")}
      options={options}
      problem={useProblem(slot)}
      onChange={(text) => save(text ? text === "true" : null)}
    />
  );
}

/** Shown only if the file has one, since the page can neither add nor change it. */
export function ProgramControl({ slot, label }: ControlProps) {
  const value = slot.read();
  if (value === undefined) return null;
  return (
    <Labelled label={label} help="The study runs this. For safety, it can be changed only in the study file.">
      {(attributes) => <input {...attributes} type="text" readOnly value={[value].flat().join(" ")} />}
    </Labelled>
  );
}
