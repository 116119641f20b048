import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Refusal } from "../api/client";
import { Button } from "../components/Button";
import { useStudy } from "../state/study";
import { UnitField } from "../views/data/UnitField";
import { Control } from "./Control";
import { TEXT } from "./codecs";
import { type ControlProps, useProblem } from "./controlProps";
import { Fold } from "./Fold";
import { Group } from "./Group";
import { NameAdder } from "./NameAdder";
import { knownNames, unitOf } from "./names";
import { RowKeys } from "./rowKeys";
import { isCompact, type Setting, type ShapeOf, type TableShape } from "./shapes";
import { entrySlot, idOf, keySlot, type Slot, settingsOf } from "./slots";
import { TableForm } from "./TableForm";
import { TextField } from "./TextField";
import { useFocusKeeper } from "./useFocusKeeper";

type Props = ControlProps<ShapeOf<"named">>;

/** Entries under names that the user gives, such as factors or maps: a row for each. */
export function NamedControl(props: Props) {
  const { slot, shape, label } = props;
  const study = useStudy();
  const container = useFocusKeeper<HTMLDivElement>();
  const [rowKeys] = useState(() => new RowKeys());
  // The file cannot hold a name without a value, so such a name waits here.
  const [added, setAdded] = useState<string[]>([]);

  const savedNames = () => Object.keys(settingsOf(slot.read()));
  const allNames = () => [...new Set([...savedNames(), ...added])];
  const names = allNames();
  const keys = rowKeys.keysOf(names);
  const forget = (name: string) => setAdded((all) => all.filter((other) => other !== name));
  const arrived = added.find((name) => savedNames().includes(name));
  if (arrived !== undefined) forget(arrived);

  // A new name needs its value next, unless the user has moved on.
  const newest = useRef<string | null>(null);
  useLayoutEffect(() => {
    if (newest.current === null || !names.includes(newest.current)) return;
    const row = container.current?.querySelectorAll(":scope > .entry:not(.heads)")[
      names.indexOf(newest.current)
    ];
    const isStillHere = container.current?.contains(document.activeElement);
    if (isStillHere) row?.querySelectorAll<HTMLElement>("input, select")[1]?.focus();
    newest.current = null;
  });

  function requireUnused(name: string): void {
    if (allNames().includes(name)) throw new Refusal(`There is already one named “${name}”.`);
  }

  async function add(name: string): Promise<void> {
    requireUnused(name);
    newest.current = name;
    if (shape.item.kind !== "table") return setAdded((all) => [...all, name]);
    await study.change(() => {
      requireUnused(name);
      return entrySlot(slot, () => name).changes({});
    });
  }

  async function rename(entry: Slot, name: string | null): Promise<void> {
    if (name === null) throw new Refusal("It needs a name. The × at its right removes it.");
    requireUnused(name);
    const old = entry.path().at(-1);
    if (entry.read() === undefined)
      return setAdded((all) => all.map((other) => (other === old ? name : other)));
    await study.change(() => [{ path: entry.path(), value: null, new_name: name }]);
  }

  const columns = shape.item.kind === "table" ? shape.item.settings.filter(isColumn) : [];
  const offered = knownNames(study, shape.names).filter((name) => !names.includes(name));
  return (
    <Group {...props} problem={useProblem(slot)} isWide={shape.item.kind === "table" && names.length > 0}>
      <div
        class="rows"
        ref={container}
        style={{ "--columns": columns.map(widthOf).join(" ") || "minmax(0, 7fr)" }}
      >
        {columns.length > 0 && names.length > 0 && (
          <div class="entry heads" aria-hidden="true">
            <span>Name</span>
            {columns.map((column) => (
              <span key={column.key} title={column.help}>
                {column.label} {column.unit && `[${column.unit}]`}
              </span>
            ))}
          </div>
        )}
        {names.map((name, at) => {
          const key = keys[at] ?? -1;
          const entry = entrySlot(slot, () => allNames()[rowKeys.positionOf(key, allNames())] ?? name);
          function remove() {
            study.drafts.discardWithin(entry.path());
            return added.includes(name) ? forget(name) : study.change(() => entry.changes(null));
          }
          return (
            <Entry
              key={key}
              {...props}
              slot={entry}
              name={name}
              columns={columns}
              onRename={(typed) => rename(entry, typed)}
              onRemove={remove}
            />
          );
        })}
        <NameAdder id={idOf(slot)} label={label} offered={offered} onAdd={add} />
      </div>
    </Group>
  );
}

function isColumn(setting: Setting): boolean {
  return setting.tier === "everyday" && isCompact(setting.shape);
}

interface EntryProps extends Props {
  name: string;
  columns: Setting[];
  onRename: (name: string | null) => unknown;
  onRemove: () => unknown;
}

function Entry({ slot, shape, label, name, columns, example, showPaper, onRename, onRemove }: EntryProps) {
  const study = useStudy();
  const { item } = shape;
  const problem = useProblem(slot);
  const hasMore = item.kind === "table" && item.settings.length > columns.length;
  const columnKeys = columns.map((column) => column.key);
  const others = item.kind === "table" ? Object.keys(settingsOf(slot.read(), item)) : [];
  const setElsewhere = others.filter((key) => !columnKeys.includes(key));

  return (
    <div class="entry">
      <TextField
        id={`${idOf(slot)} name`}
        label={`Name of ${name}`}
        hideLabel
        value={name}
        codec={TEXT}
        onCommit={onRename}
      />
      {item.kind === "table" ? (
        columns.map((column) => (
          <Cell key={column.key} entry={slot} shape={item} name={name} column={column} />
        ))
      ) : (
        <Control
          slot={slot}
          shape={item}
          label={`${label}: ${name}`}
          unit={shape.takes_unit_of_name ? unitOf(study, name) : ""}
          hideLabel
          isRequired
          example={example}
          showPaper={showPaper}
        />
      )}
      <Button kind="quiet" class="remove" label={`Remove ${name} from ${label}`} onClick={onRemove}>
        ×
      </Button>
      {item.kind === "table" && problem && <p class="problem">{problem}</p>}
      {slot.read() === undefined && <p class="help">It is saved once it has a value.</p>}
      {item.kind === "table" && (hasMore || setElsewhere.length > 0) && (
        <Fold summary={`More for ${name}`} note={setElsewhere.join(", ").replaceAll("_", " ")}>
          <TableForm slot={slot} shape={item} except={columnKeys} isUnfolded />
        </Fold>
      )}
    </div>
  );
}

function Cell({
  entry,
  shape,
  name,
  column,
}: {
  entry: Slot;
  shape: TableShape;
  name: string;
  column: Setting;
}) {
  const study = useStudy();
  if (entry.path()[0] === "channels" && column.key === "unit") {
    // A new unit converts the data, so the user is asked first.
    const channel = study.state.value.channels.find((each) => each.name === name);
    return <UnitField name={name} unit={channel?.unit ?? ""} />;
  }
  return (
    <Control
      slot={keySlot(entry, () => column.key, shape)}
      shape={column.shape}
      label={`${column.label} of ${name}`}
      hideLabel
      fallback={column.default}
      isRequired={column.is_required}
    />
  );
}

/** The share of a row's width that a column gets. */
function widthOf({ key, shape }: Setting): string {
  if (key === "source") return "minmax(0, 10fr)";
  const isShort = shape.kind === "number" || key === "unit";
  return isShort ? "minmax(0, 2fr)" : "minmax(0, 3fr)";
}
