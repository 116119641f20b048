/**
 * A slot is a place in the study that a control reads and writes.
 *
 * Changes wait in a queue, and an earlier one may rename a key or close up a list. A slot therefore works
 * out its place and its surroundings anew each time that it is used.
 */
import { type Change, isTable, type Path, type Table, type Value } from "../state/values";
import type { Shape, TableShape } from "./shapes";

export interface Slot {
  path(): Path;
  read(): Value | undefined;
  /** What puts this value here. Null empties the slot. */
  changes(value: Value | null): Change[];
}

export function idOf(slot: Slot): string {
  return JSON.stringify(slot.path());
}

export function studySlot(content: () => Table): Slot {
  return { path: () => [], read: content, changes: () => [] };
}

/** A table's settings, also where the file has a bare value as short for one of them. */
export function settingsOf(value: Value | undefined, shape?: TableShape): Table {
  if (isTable(value)) return value;
  if (value === undefined || !shape?.shorthand) return {};
  const short = shape.settings.find((setting) => setting.key === shape.shorthand);
  const needsList = short?.shape.kind === "numbers" && !Array.isArray(value);
  return { [shape.shorthand]: needsList ? [value] : value };
}

/** A key of a table. */
export function keySlot(table: Slot, key: () => string, shape?: TableShape): Slot {
  const path = () => [...table.path(), key()];
  return {
    path,
    read() {
      const settings = settingsOf(table.read(), shape);
      return Object.hasOwn(settings, key()) ? settings[key()] : undefined;
    },
    changes(value) {
      const whole = table.read();
      if (isTable(whole)) return [{ path: path(), value }];
      if (whole === undefined && value === null) return [];
      // The table is not there yet, or it is written in short.
      const { [key()]: _, ...others } = settingsOf(whole, shape);
      return table.changes(value === null ? others : { ...others, [key()]: value });
    },
  };
}

/** An entry under a name of the user's. Its table goes with the last entry, which restores the default. */
export function entrySlot(named: Slot, name: () => string): Slot {
  const slot = keySlot(named, name);
  return {
    ...slot,
    changes(value) {
      const others = Object.keys(settingsOf(named.read())).filter((other) => other !== name());
      const isNested = named.path().length > 1;
      return value === null && others.length === 0 && isNested ? named.changes(null) : slot.changes(value);
    },
  };
}

/** An item of a list, which may also be written as a single item. At a position beyond its end, it grows. */
export function itemSlot(list: Slot, position: () => number): Slot {
  const items = () => [list.read() ?? []].flat();
  return {
    path: () => [...list.path(), position()],
    read: () => items()[position()],
    changes(value) {
      const changed = items().toSpliced(position(), 1, ...(value === null ? [] : [value]));
      return list.changes(changed.length ? changed : null);
    },
  };
}

/** Could a control of this shape show the value? If none can, the value is shown as JSON. */
export function fits(value: Value, shape: Shape): boolean {
  switch (shape.kind) {
    case "text":
    case "choice":
      return typeof value === "string" || typeof value === "number";
    case "number":
      return typeof value === "number";
    case "flag":
      return typeof value === "boolean";
    case "numbers":
      return [value].flat().every((item) => typeof item === "number");
    case "list":
      return [value].flat().every((item) => shape.item.kind === "table" || fits(item, shape.item));
    case "named":
      return isTable(value);
    case "table":
      return isTable(value) || Boolean(shape.shorthand);
    case "either":
      return shape.forms.some((form) => fits(value, form));
    case "free":
    case "program":
      return true;
  }
}
