/** Text that was typed and refused. It outlives its field, so that neither another view nor a reload loses it. */
import { signal } from "@preact/signals";
import type { Path } from "./values";

interface RefusedText {
  label: string;
  text: string;
  reason: string;
  /** The place of the field. */
  href: string;
}

export function createDrafts(study: string) {
  const storageKey = `refused in ${study}`;
  const stored: [string, RefusedText][] = JSON.parse(sessionStorage.getItem(storageKey) ?? "[]");
  const refused = signal<ReadonlyMap<string, RefusedText>>(new Map(stored));

  function replace(entries: [string, RefusedText][]): void {
    refused.value = new Map(entries);
    sessionStorage.setItem(storageKey, JSON.stringify([...refused.peek()]));
  }

  function discardIf(isMeant: (id: string) => boolean): void {
    const others = [...refused.peek()].filter(([id]) => !isMeant(id));
    if (others.length < refused.peek().size) replace(others);
  }

  return {
    refused,
    keep: (id: string, draft: RefusedText) => replace([...refused.peek(), [id, draft]]),
    discard: (id: string) => discardIf((other) => other === id),
    /** Of the generated fields at and below this path, whose ids begin with their paths as JSON. */
    discardWithin(path: Path): void {
      const start = JSON.stringify(path).slice(0, -1);
      discardIf((id) => id.startsWith(`${start},`) || id.startsWith(`${start}]`));
    },
  };
}
