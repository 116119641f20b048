import { useState } from "preact/hooks";
import { useStudy } from "../state/study";
import { Select } from "./choices";
import type { ControlProps } from "./controlProps";
import { Group } from "./Group";
import { ListControl } from "./ListControl";
import { NamedControl } from "./NamedControl";
import { describe, type ShapeOf } from "./shapes";
import { fits } from "./slots";
import { TableControl } from "./TableForm";
import { ChoiceControl, FlagControl, ProgramControl, TypedControl } from "./ValueControl";

/** The control for a value of any shape. */
export function Control(props: ControlProps) {
  // The slot reads the study, so the control must follow it even if its parent does not.
  useStudy().state.value;
  const { shape } = props;
  const value = props.slot.read();
  if (value !== undefined && !fits(value, shape)) return <TypedControl {...props} shape={{ kind: "free" }} />;
  switch (shape.kind) {
    case "choice":
      return <ChoiceControl {...props} shape={shape} />;
    case "flag":
      return <FlagControl {...props} shape={shape} />;
    case "list":
      return <ListControl {...props} shape={shape} />;
    case "named":
      return <NamedControl {...props} shape={shape} />;
    case "table":
      return <TableControl {...props} shape={shape} />;
    case "either":
      return <EitherControl {...props} shape={shape} />;
    case "program":
      return <ProgramControl {...props} />;
    default:
      return <TypedControl {...props} />;
  }
}

/** Choosing another form changes nothing. The saved value is replaced once one is entered in that form. */
function EitherControl(props: ControlProps<ShapeOf<"either">>) {
  const { slot, shape, label } = props;
  const [picked, setPicked] = useState<number | null>(null);
  const value = slot.read();
  const saved = shape.forms.findIndex((form) => value !== undefined && fits(value, form));
  const position = picked ?? Math.max(saved, 0);
  const form = shape.forms[position];
  if (!form) return null;

  const isOther = saved >= 0 && position !== saved;
  const shown = isOther ? { ...slot, read: () => undefined } : slot;
  return (
    <Group {...props}>
      <div class="either">
        <Control
          {...props}
          key={position}
          slot={shown}
          shape={form}
          hideLabel
          help=""
          fallback={position ? undefined : props.fallback}
        />
        <Select
          label={`Form of ${label}`}
          hideLabel
          value={String(position)}
          options={shape.forms.map((each, at) => ({ value: String(at), label: describe(each) }))}
          onChange={(chosen) => setPicked(Number(chosen))}
        />
      </div>
      {isOther && <p class="help">Until you enter a value here, it stays {JSON.stringify(value)}.</p>}
    </Group>
  );
}
