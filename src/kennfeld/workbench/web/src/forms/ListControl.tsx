import { useState } from "preact/hooks";
import { Refusal } from "../api/client";
import { Button } from "../components/Button";
import { useStudy } from "../state/study";
import { asList } from "../state/values";
import { Control } from "./Control";
import { type ControlProps, useProblem, useSave } from "./controlProps";
import { Group } from "./Group";
import { NameAdder } from "./NameAdder";
import { knownNames, type Names } from "./names";
import { RowKeys } from "./rowKeys";
import type { ShapeOf } from "./shapes";
import { idOf, itemSlot, type Slot } from "./slots";
import { TableForm } from "./TableForm";
import { useFocusKeeper } from "./useFocusKeeper";
import { ChoicesControl } from "./ValueControl";

export function ListControl(props: ControlProps<ShapeOf<"list">>) {
  const { item } = props.shape;
  const isOfNames = item.kind === "text" && item.names && !item.is_formula;
  let controls = <Rows {...props} />;
  if (item.kind === "choice") controls = <ChoicesControl {...props} shape={item} />;
  if (isOfNames && item.names)
    controls = <NameList slot={props.slot} label={props.label} names={item.names} />;
  return (
    <Group {...props} problem={useProblem(props.slot)} isWide={item.kind === "table" && !!props.slot.read()}>
      {controls}
    </Group>
  );
}

/** The slot after a list's last item. It always reads as empty. */
function endOf(list: Slot): Slot {
  return { ...itemSlot(list, () => Infinity), path: () => [...list.path(), "new"] };
}

/** A control for each item, and an empty one for the next. */
function Rows({
  slot,
  shape,
  label,
  example,
  showPaper,
  isRequired,
  fallback,
}: ControlProps<ShapeOf<"list">>) {
  const study = useStudy();
  const append = useSave(endOf(slot));
  const container = useFocusKeeper<HTMLDivElement>();
  const [rowKeys] = useState(() => new RowKeys());
  const texts = () => asList(slot.read()).map((value) => JSON.stringify(value));
  const keys = rowKeys.keysOf(texts());
  const { item } = shape;
  const usual =
    Array.isArray(fallback) && fallback.length > 0 ? `Default: ${fallback.join(", ")}` : undefined;
  const invitation = keys.length ? "Add another" : usual;

  return (
    <div class="rows" ref={container}>
      {keys.map((key, at) => {
        const own = itemSlot(slot, () => rowKeys.positionOf(key, texts()));
        const ownLabel = `${label} ${at + 1}`;
        return (
          <div key={key} class="list-row">
            {item.kind === "table" ? (
              <TableForm slot={own} shape={item} />
            ) : (
              <Control slot={own} shape={item} label={ownLabel} hideLabel showPaper={showPaper} />
            )}
            <Button
              kind="quiet"
              label={`Remove ${ownLabel}`}
              onClick={() => study.change(() => own.changes(null))}
            >
              ×
            </Button>
          </div>
        );
      })}
      {item.kind === "table" || item.kind === "named" ? (
        <div>
          <Button label={`Add to ${label}`} onClick={() => append({})}>
            Add one
          </Button>
        </div>
      ) : (
        <Control
          key="new"
          slot={endOf(slot)}
          shape={item}
          label={`Add to ${label}`}
          hideLabel
          example={example}
          fallback={item.kind === "text" ? invitation : undefined}
          isRequired={isRequired && !keys.length}
        />
      )}
    </div>
  );
}

/** Channels or factors, in the order in which they were added. */
function NameList({ slot, label, names }: { slot: Slot; label: string; names: Names }) {
  const study = useStudy();
  const container = useFocusKeeper<HTMLDivElement>();
  const chosen = () => asList(slot.read()).map(String);

  const add = (name: string) =>
    study.change(() => {
      if (chosen().includes(name)) throw new Refusal(`“${name}” is in the list already.`);
      return endOf(slot).changes(name);
    });
  const remove = (name: string) =>
    study.change(() => {
      const others = chosen().filter((other) => other !== name);
      return slot.changes(others.length ? others : null);
    });

  const offered = knownNames(study, names).filter((name) => !chosen().includes(name));
  return (
    <div class="rows" ref={container}>
      {chosen().length > 0 && (
        <div class="chips">
          {chosen().map((name) => (
            <Button
              key={name}
              class="chip"
              label={`Remove ${name} from ${label}`}
              onClick={() => remove(name)}
            >
              {name} <span aria-hidden="true">×</span>
            </Button>
          ))}
        </div>
      )}
      <NameAdder id={idOf(slot)} label={label} offered={offered} onAdd={add} />
    </div>
  );
}
