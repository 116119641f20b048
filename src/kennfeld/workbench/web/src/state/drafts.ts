/** Text that was typed and refused. It outlives its field, so that changing the view does not lose it. */
import { signal } from "@preact/signals";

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
    discard(id: string): void {
      const others = new Map(refused.peek());
      if (others.delete(id)) refused.value = others;
    },
  };
}
