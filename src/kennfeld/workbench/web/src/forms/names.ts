/** The names that a setting may be picked from, as far as the study knows them yet. */
import type { Study } from "../state/study";
import { asList, isTable, type Path } from "../state/values";
import type { ShapeOf } from "./shapes";

export type Names = NonNullable<ShapeOf<"text">["names"]>;

export function knownNames(study: Study, names: Names | null | undefined): string[] {
  const keysAt = (path: Path) => {
    const table = study.valueAt(path);
    return isTable(table) ? Object.keys(table) : [];
  };
  const textsAt = (path: Path) => asList(study.valueAt(path)).map(String);

  const factors = [...keysAt(["design", "factors"]), ...keysAt(["transient", "factors"])];
  if (!names) return [];
  if (names === "factors") return factors;
  if (names !== "channels") {
    const ofModel = [...textsAt(["model", names]), ...textsAt(["thermal", names])];
    if (ofModel.length) return ofModel;
  }
  const measured = study.state.value.channels.map((channel) => channel.name);
  const derived = [...keysAt(["channels"]), ...keysAt(["sweeps", "features"])];
  return [...new Set([...measured, ...factors, ...textsAt(["simulate", "outputs"]), ...derived])];
}

/** The unit of a channel or a factor; empty if it has none or is not known. */
export function unitOf(study: Study, name: string): string {
  const ofFactor = study.valueAt(["design", "factors", name, "unit"]);
  const channel = study.state.value.channels.find((each) => each.name === name);
  return channel?.unit || String(ofFactor ?? "");
}
