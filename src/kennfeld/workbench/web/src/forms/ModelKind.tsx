import { useApp } from "../state/app";
import { useStudy } from "../state/study";
import { isTable } from "../state/values";
import { Select } from "./choices";
import type { ControlProps } from "./controlProps";
import { useForms } from "./useForms";

/** The kind of `[model]`. The settings of the former kind would be refused, so they go with it. */
export function ModelKind({ slot, shape, fallback, label, help }: ControlProps) {
  const { notices } = useApp();
  const study = useStudy();
  const forms = useForms().data;
  if (shape.kind !== "choice") return null;

  async function choose(kind: string): Promise<void> {
    const model = study.valueAt(["model"]);
    const isSteady = study.state.peek().model_form !== "dynamic";
    const known = isSteady ? forms?.models[kind]?.settings.map((setting) => setting.key) : undefined;
    const foreign = known && isTable(model) ? Object.keys(model).filter((key) => !known.includes(key)) : [];
    await study.change(() => [
      ...slot.changes(kind),
      ...foreign.map((key) => ({ path: ["model", key], value: null })),
    ]);
    if (foreign.length) {
      notices.show(`Removed with the former kind: ${foreign.join(", ")}. Undo brings both back.`);
    }
  }

  const options = shape.options.map((option) => ({ value: String(option.value), label: option.label }));
  return (
    <Select
      label={label}
      help={help}
      value={String(slot.read() ?? fallback)}
      options={options}
      onChange={choose}
    />
  );
}
