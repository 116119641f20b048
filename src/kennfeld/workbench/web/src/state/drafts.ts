/** Text that was typed and refused. It outlives its field, so that changing the view does not lose it. */
import { signal } from "@preact/signals";
import type { Path } from "./values";

export interface RefusedText {
  label: string;
  text: string;
  reason: string;
  /** The place of the field. */
  href: string;
}

export function createDrafts() {
  const refused = signal<ReadonlyMap<string, RefusedText>>(new Map());
  return {
    refused,
    keep(id: string, draft: RefusedText): void {
      refused.value = new Map(refused.peek()).set(id, draft);
    },
    /** Of the generated fields below this path, whose ids are their paths as JSON. */
    discardWithin(path: Path): void {
      const start = `${JSON.stringify(path).slice(0, -1)},`;
      refused.value = new Map([...refused.peek()].filter(([id]) => !id.startsWith(start)));
    },
    discard(id: string): void {
      const others = new Map(refused.peek());
      if (others.delete(id)) refused.value = others;
    },
  };
}
