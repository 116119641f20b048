// The role of each input in `[calibrate]`, and the changes of the study file that give it another.
// The order of `axes` says which is x and which is y, so the roles name them.

import { asOperand } from "../../forms/codecs";
import type { Change } from "../../state/values";

export type Role = "x" | "y" | "axis" | "map" | "function" | "fixed" | "";

interface Cell {
  at: number[];
  value: number;
}

/** The keys of a map or table that depend on its axes. It has others too. */
export interface TableKeys {
  label?: string;
  axes?: Axes;
  new?: boolean;
  edits?: Cell[];
  pinned?: Cell[];
  locked?: boolean | Record<string, unknown>[];
  max_slope?: Record<string, unknown>;
  monotonic?: Record<string, unknown>;
  /** One value, a list along x, or such a list for each y. */
  start?: number | number[] | number[][];
  x?: unknown;
  y?: unknown;
}

/** Names alone take their breakpoints from the base. */
export type Axes = string[] | Record<string, number[]>;

export interface CalibrateKeys {
  minimize?: string;
  maximize?: string;
  limits?: string[];
  axes?: Axes;
  maps?: Record<string, TableKeys>;
  functions?: Record<string, string | Record<string, string>>;
  tables?: Record<string, TableKeys>;
  parameters?: Record<string, object>;
  fixed?: Record<string, number>;
  modes?: Record<string, unknown>;
  base?: string;
  a2l?: string;
  cycle?: string | { file?: string };
}

/** What an input gets in its new role, where the study does not say. */
export interface Defaults {
  breakpoints: (name: string) => number[];
  fixed: number;
  map: TableKeys;
  /** The `keysOfFunction` that it had earlier, if any. */
  function?: Change[];
}

const NAME = /(?<![\w.])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*|\[\d+\])*/g;

function set(value: unknown, ...keys: string[]): Change {
  return { path: ["calibrate", ...keys], value };
}

export function axisNames(section: CalibrateKeys): string[] {
  const axes = section.axes ?? [];
  return Array.isArray(axes) ? axes : Object.keys(axes);
}

/** Null if they come from the base. */
export function ownBreakpoints(section: CalibrateKeys, name: string): number[] | null {
  return Array.isArray(section.axes) ? null : (section.axes?.[name] ?? null);
}

/** The input's name as the section spells it: a study may write it in another case. */
export function spelling(section: CalibrateKeys, input: string): string {
  const named = { ...section.maps, ...section.functions, ...section.fixed, ...section.modes };
  const names = [...axisNames(section), ...Object.keys(named)];
  if (names.includes(input)) return input;
  return names.find((name) => name.toLowerCase() === input.toLowerCase()) ?? input;
}

export function roleOf(section: CalibrateKeys, name: string): Role {
  const position = axisNames(section).indexOf(name);
  if (position === 0) return "x";
  if (position === 1) return "y";
  if (position > 1 || section.modes?.[name]) return "axis";
  if (section.maps?.[name]) return "map";
  if (section.functions?.[name] !== undefined) return "function";
  return section.fixed?.[name] === undefined ? "" : "fixed";
}

export function formulasOf(section: CalibrateKeys, name: string): string[] {
  const own = section.functions?.[name] ?? [];
  return typeof own === "string" ? [own] : Object.values(own);
}

/** The names in a formula, in their order. Labels may hold dots and indices. */
export function namesIn(formula: string): string[] {
  return [...new Set(formula.match(NAME))];
}

/** The names that a formula calls: its tables, and functions such as `min`. */
export function calledIn(formula: string): string[] {
  return [...new Set(formula.match(new RegExp(`${NAME.source}(?=\\s*\\()`, "g")))];
}

function lookup(label: string, axes: string[]): string {
  return axes.length ? `${label}(${axes.map(asOperand).join(", ")})` : label;
}

export interface MeasuredInput {
  name: string;
  low: number | null;
  high: number | null;
}

/** How much a table's breakpoints and a measured range have in common, as a share of both together. */
function overlap(points: number[], { low, high }: MeasuredInput): number {
  if (low === null || high === null) return 0;
  const first = Math.min(...points);
  const last = Math.max(...points);
  return (Math.min(last, high) - Math.max(first, low)) / (Math.max(last, high) - Math.min(first, low));
}

/**
 * A lookup of a dataset's table. A dataset seldom says what an axis measures, so each gets the one of
 * `variables` whose range is most like its breakpoints. The user sees the formula, and may correct it.
 */
export function guessedLookup(label: string, breakpoints: number[][], variables: MeasuredInput[]): string {
  const axes: string[] = [];
  for (const points of breakpoints) {
    const unused = variables.filter(({ name }) => !axes.includes(name));
    const [best] = unused.sort((one, other) => overlap(points, other) - overlap(points, one));
    if (best) axes.push(best.name);
  }
  return lookup(label, axes);
}

export function withRole(section: CalibrateKeys, name: string, role: Role, defaults: Defaults): Change[] {
  const before = roleOf(section, name);
  if (role === before) return [];
  const changes = axesWithRole(section, name, role, defaults);
  if (before === "map") changes.push(set(null, "maps", name));
  if (before === "fixed") changes.push(set(null, "fixed", name));
  if (before === "function")
    changes.push(...keysOfFunction(section, name).map(({ path }) => ({ path, value: null })));

  if (role === "map") changes.push(set(defaults.map, "maps", name));
  if (role === "fixed") changes.push(set(defaults.fixed, "fixed", name));
  if (role === "function" && defaults.function) {
    changes.push(...defaults.function);
  } else if (role === "function") {
    // The map becomes the function's first table, with its settings.
    const { label, axes, new: _isNew, ...keys } = section.maps?.[name] ?? defaults.map;
    const own = label ?? `KF_${name.replace(/\W/g, "_").toUpperCase()}`;
    const others = axisNames({ axes: axes ?? section.axes ?? [] }).filter((other) => other !== name);
    changes.push(set(lookup(own, others.slice(0, 2)), "functions", name), set(keys, "tables", own));
  }
  return changes;
}

function axesWithRole(section: CalibrateKeys, name: string, role: Role, defaults: Defaults): Change[] {
  const before = axisNames(section);
  const names = before.filter((other) => other !== name);
  if (role === "x") names.splice(0, 0, name);
  if (role === "y") names.splice(1, 0, name);
  if (role === "axis") names.push(name);
  if (names.length === before.length && names.every((own, at) => own === before[at])) return [];

  // The base has breakpoints only for x and y.
  const keepsNames = Array.isArray(section.axes) && names.length <= Math.max(2, before.length);
  const changes = [set(keepsNames ? names : withBreakpoints(section, names, defaults.breakpoints), "axes")];
  const isSwapped = names.length > 1 && names[0] === before[1] && names[1] === before[0];
  if (isSwapped) {
    for (const [input, keys] of Object.entries(section.maps ?? {})) {
      if (!keys.axes) changes.push(...transposed(keys, input));
    }
  }
  return changes;
}

function withBreakpoints(section: CalibrateKeys, names: string[], guess: Defaults["breakpoints"]): Axes {
  return Object.fromEntries(names.map((name) => [name, ownBreakpoints(section, name) ?? guess(name)]));
}

/** Edits, locks and rules name a cell with x first, so they must follow when x and y are swapped. */
function transposed(keys: TableKeys, input: string): Change[] {
  const turned = (cells?: Cell[]) => cells?.map((cell) => ({ ...cell, at: [...cell.at].reverse() }));
  const otherLetter: Record<string, string> = { x: "y", y: "x" };
  const relettered = (byAxis: Record<string, unknown>) =>
    Object.fromEntries(Object.entries(byAxis).map(([axis, value]) => [otherLetter[axis] ?? axis, value]));
  const wanted: TableKeys = {
    edits: turned(keys.edits),
    pinned: turned(keys.pinned),
    locked: Array.isArray(keys.locked) ? keys.locked.map(relettered) : keys.locked,
    max_slope: keys.max_slope && relettered(keys.max_slope),
    monotonic: keys.monotonic && relettered(keys.monotonic),
    start: transposedStart(keys),
    x: keys.y,
    y: keys.x,
  };
  return Object.entries(wanted)
    .filter(([key, value]) => JSON.stringify(value) !== JSON.stringify(keys[key as keyof TableKeys]))
    .map(([key, value]) => set(value ?? null, "maps", input, key));
}

function transposedStart({ start, y }: TableKeys): TableKeys["start"] {
  if (!Array.isArray(start)) return start;
  const rows = start.filter((row) => Array.isArray(row));
  // A single list holds for every y.
  if (rows.length === 0 && Array.isArray(y)) rows.push(...y.map(() => start.flat()));
  return rows[0]?.map((_, column) => rows.flatMap((row) => row[column] ?? [])) ?? start;
}

/** The function, and the tables and values that no other function uses. They come and go together. */
export function keysOfFunction(section: CalibrateKeys, name: string): Change[] {
  const others = Object.keys(section.functions ?? {}).filter((other) => other !== name);
  const stillUsed = others.flatMap((other) => formulasOf(section, other)).flatMap(namesIn);
  const changes = [set(section.functions?.[name], "functions", name)];
  for (const label of formulasOf(section, name).flatMap(namesIn)) {
    if (stillUsed.includes(label)) continue;
    if (section.tables?.[label]) changes.push(set(section.tables[label], "tables", label));
    if (section.parameters?.[label]) changes.push(set(section.parameters[label], "parameters", label));
  }
  return changes;
}

/** Maps take their breakpoints from a base. Those of functions say where the limits apply, and stay. */
export function withBase(section: CalibrateKeys, file: string): Change[] {
  const names = axisNames(section);
  const hasOnlyMaps = Object.keys(section.functions ?? {}).length === 0 && names.length <= 2;
  const changes = [set(file, "base")];
  if (hasOnlyMaps && !Array.isArray(section.axes)) changes.push(set(names, "axes"));
  return changes;
}

/** The axes keep the breakpoints that they had from the base, which `breakpoints` gives. */
export function withoutBase(section: CalibrateKeys, breakpoints: Defaults["breakpoints"]): Change[] {
  const changes = [set(null, "base"), set(null, "a2l")];
  if (Array.isArray(section.axes))
    changes.push(set(withBreakpoints(section, section.axes, breakpoints), "axes"));
  return changes;
}
