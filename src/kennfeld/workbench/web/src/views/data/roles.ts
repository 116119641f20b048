/** Which channels the model is given, and which it predicts. */

import { asList, type Change, type Table, valueIn } from "../../state/values";

export type Role = "inputs" | "outputs" | "";

interface Roles {
  /** The section that lists them; null for a saved model, which brings its own. */
  readonly section: "model" | "thermal" | null;
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
}

export function rolesIn(content: Table): Roles {
  if (valueIn(content, ["model", "file"]) !== undefined) return { section: null, inputs: [], outputs: [] };
  const section = content.thermal === undefined ? "model" : "thermal";
  const names = (key: Role) => asList(valueIn(content, [section, key])).map(String);
  return { section, inputs: names("inputs"), outputs: names("outputs") };
}

/** The channel that a study means by a name. As in kennfeld itself, case and spaces count only in doubt. */
export function channelNamed(written: string, channels: readonly string[]): string | undefined {
  if (channels.includes(written)) return written;
  const folded = (name: string) => name.replaceAll(/\s/g, "").toLowerCase();
  return channels.find((name) => folded(name) === folded(written));
}

export function roleOf(roles: Roles, name: string, channels: readonly string[]): Role {
  const isListed = (names: readonly string[]) => names.some((written) => means(written, name, channels));
  if (isListed(roles.inputs)) return "inputs";
  return isListed(roles.outputs) ? "outputs" : "";
}

/** A list may become empty on the way, as when two channels swap their roles. */
export function roleChanges(roles: Roles, name: string, role: Role, channels: readonly string[]): Change[] {
  return (["inputs", "outputs"] as const).map((key) => {
    const others = roles[key].filter((written) => !means(written, name, channels));
    return { path: [roles.section ?? "model", key], value: key === role ? [...others, name] : others };
  });
}

function means(written: string, name: string, channels: readonly string[]): boolean {
  return (channelNamed(written, channels) ?? written) === name;
}
