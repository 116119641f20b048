/** The server's description of the forms, and what follows from it. */
import type { Schemas } from "../api/client";
import type { Path } from "../state/values";

export type StudyForms = Schemas["StudyForms"];
export type Setting = Schemas["Setting"];
export type Shape = Setting["shape"];
export type TableShape = Schemas["TableShape"];
export type ShapeOf<Kind extends Shape["kind"]> = Extract<Shape, { kind: Kind }>;

/** The whole study as one table. `modelForm` says which keys its model takes. */
export function studyShape(forms: StudyForms, modelForm: string): TableShape {
  const sections = forms.sections.map(({ setting }) =>
    setting.key === "model" ? { ...setting, shape: forms.models[modelForm] ?? setting.shape } : setting,
  );
  return { ...forms.general, settings: [...forms.general.settings, ...sections] };
}

/** The shape of what lies under this key, or at this position. */
export function shapeWithin(shape: Shape, key: Path[number]): Shape | undefined {
  if (shape.kind === "table") return shape.settings.find((setting) => setting.key === key)?.shape;
  if (shape.kind === "named" || shape.kind === "list") return shape.item;
  if (shape.kind === "either") return shape.forms.map((form) => shapeWithin(form, key)).find(Boolean);
  return undefined;
}

/** Is it one small control, which fits into the cell of a table? */
export function isCompact(shape: Shape): boolean {
  return ["text", "number", "numbers", "choice", "free"].includes(shape.kind);
}

/** For the choice between the forms of a value. */
export function describe(shape: Shape): string {
  if (shape.kind === "list") return shape.item.kind === "numbers" ? "Rows of numbers" : "A list";
  if (shape.kind === "named") return "By name";
  if (shape.kind === "flag") return "Yes or no";
  if (shape.kind === "free" || shape.kind === "table") return "With settings";
  return shape.kind === "numbers" ? "Numbers" : "One value";
}
