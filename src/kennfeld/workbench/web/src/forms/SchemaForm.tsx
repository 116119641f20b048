import type { Path } from "../state/values";

export interface SchemaFormProps {
  /** Of a table of the study, such as `["calibrate", "cycle"]`. */
  path: Path;
  /** Show just these keys, in this order, with none folded away. */
  only?: readonly string[];
  /** Leave out keys for which the view has controls of its own. */
  except?: readonly string[];
}

/** The settings of one table of the study, generated from the study's schema. */
export function SchemaForm({ path }: SchemaFormProps) {
  return <p class="muted">Settings of {path.join(".")}</p>;
}
