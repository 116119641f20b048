/** The content of a study file, as plain data. */

export type Value = string | number | boolean | Value[] | Table;
export type Table = { [key: string]: Value };
/** The keys that lead to a value. A number is a position in a list. */
export type Path = readonly (string | number)[];

/** A new value for the key at `path`. Null removes the key, or the item of a list. */
export interface Change {
  path: Path;
  value: unknown;
  /** In place of a value: the key gets this name, and keeps its place. */
  new_name?: string;
}

export function isTable(value: unknown): value is Table {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function valueIn(content: Value | undefined, path: Path): Value | undefined {
  let value = content;
  for (const key of path) {
    if (Array.isArray(value) && typeof key === "number") value = value[key];
    else if (isTable(value) && Object.hasOwn(value, key)) value = value[key];
    else return undefined;
  }
  return value;
}

/** Many keys take one item in place of a list of one. */
export function asList(value: Value | undefined): Value[] {
  if (value === undefined) return [];
  return Array.isArray(value) ? value : [value];
}
