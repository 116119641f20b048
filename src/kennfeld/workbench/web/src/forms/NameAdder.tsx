import { Button } from "../components/Button";
import { TEXT } from "./codecs";
import { TextField } from "./TextField";
import { useFocusKeeper } from "./useFocusKeeper";

const MAX_NAME_BUTTONS = 16;

interface Props {
  id: string;
  /** Of the list that is added to. */
  label: string;
  offered: readonly string[];
  onAdd: (name: string) => unknown;
}

/** Adds a name to a list. A few names are offered as buttons, and many as the field's suggestions. */
export function NameAdder({ id, label, offered, onAdd }: Props) {
  const container = useFocusKeeper<HTMLDivElement>();
  return (
    <div class="name-adder" ref={container}>
      {offered.length <= MAX_NAME_BUTTONS &&
        offered.map((name) => (
          <Button key={name} class="offer" label={`Add ${name} to ${label}`} onClick={() => onAdd(name)}>
            + {name}
          </Button>
        ))}
      <TextField
        id={`${id} new`}
        label={`Add to ${label}`}
        hideLabel
        value={null}
        codec={TEXT}
        placeholder={offered.length ? "Add by name" : "Add one: type its name"}
        suggestions={offered.length ? offered : undefined}
        onCommit={(name) => name && onAdd(name)}
      />
    </div>
  );
}
