/** The explored point. It is kept in the URL by the inputs' names, so it outlives a reload and a new order. */
import type { Schemas } from "../../api/client";

export type Point = Record<string, number>;
export type Input = Schemas["ExploredInput"];

/** The value of the URL's parameter `at`. */
export function pointParam(point: Point): string {
  return JSON.stringify(point);
}

/** A value for each input: the one that the URL has for its name, or else the middle of the measurements. */
export function pointFrom(param: string | undefined, inputs: readonly Input[]): Point {
  const given = entriesOf(param);
  return Object.fromEntries(
    inputs.map(({ name, start }) => {
      const value = given.get(name);
      return [name, typeof value === "number" ? value : start];
    }),
  );
}

function entriesOf(param: string | undefined): Map<string, unknown> {
  try {
    return new Map(Object.entries(JSON.parse(param ?? "{}")));
  } catch {
    return new Map();
  }
}
