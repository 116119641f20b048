import "./forms.css";
import { Loaded } from "../components/layout";
import { useStudy } from "../state/study";
import type { Path, Table } from "../state/values";
import { Control } from "./Control";
import { type Shape, shapeWithin, studyShape } from "./shapes";
import { itemSlot, keySlot, studySlot } from "./slots";
import { TableForm } from "./TableForm";
import { useForms } from "./useForms";

interface SchemaFormProps {
  /** Of a table of the study, such as `["calibrate", "cycle"]`. It need not be in the file yet. */
  path: Path;
  /** Show just these keys, in this order, with none folded away. */
  only?: readonly string[];
  /** Leave out keys for which the view has controls of its own. */
  except?: readonly string[];
}

/** The settings of one table of the study, generated from the study's schema. */
export function SchemaForm({ path, only, except }: SchemaFormProps) {
  const study = useStudy();
  const { model_form } = study.state.value;
  return (
    <Loaded query={useForms()}>
      {(forms) => {
        let shape: Shape = studyShape(forms, model_form);
        let slot = studySlot(() => study.state.value.content as Table);
        for (const key of path) {
          const table = shape.kind === "table" ? shape : undefined;
          slot = typeof key === "number" ? itemSlot(slot, () => key) : keySlot(slot, () => key, table);
          const inner = shapeWithin(shape, key);
          if (!inner) throw new Error(`A study has no setting ${path.join(".")}`);
          shape = inner;
        }
        const section = forms.sections.find(({ setting }) => setting.key === path.join());
        const label = section?.setting.label ?? String(path.at(-1));
        const id = JSON.stringify(path);
        if (shape.kind === "table") return <TableForm key={id} {...{ slot, shape, only, except }} />;
        return <Control key={id} slot={slot} shape={shape} label={label} hideLabel />;
      }}
    </Loaded>
  );
}
