/** Values that were typed or pasted, from then until they are saved. Refused ones stay, and the run waits. */
import { useState } from "preact/hooks";
import { Refusal } from "../../api/client";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import type { NewValues } from "./operations";
import type { MapsStore } from "./store";

export interface Entry {
  /** The same for all entries into the same cells, so that a correction replaces a refused one. */
  id: string;
  values: NewValues;
  place: string;
  /** Why it was refused; empty while it is being saved. */
  reason: string;
  canBeRounded: boolean;
}

const MAX_QUOTED_VALUES = 8;

function quoted(values: NewValues): string {
  const distinct = [...new Set(values.values())];
  const first = distinct.slice(0, MAX_QUOTED_VALUES).join(" ");
  return distinct.length > MAX_QUOTED_VALUES ? `${first} …` : first;
}

export function useEntries(store: MapsStore, label: string) {
  const { router } = useApp();
  const { drafts } = useStudy();
  const [entries, setEntries] = useState<Entry[]>([]);
  const idOf = (cells: number[]) => `cells ${label} ${cells}`;

  function keepUnsaved(text: string, cells: number[], place: string, reason = "It is no number."): void {
    drafts.keep(idOf(cells), { label: place, text, reason, href: router.href("maps", { map: label }) });
  }

  async function enter(values: NewValues, place: string, rounding = false): Promise<void> {
    const cells = [...values.keys()];
    const entry: Entry = { id: idOf(cells), values, place, reason: "", canBeRounded: false };
    setEntries((known) => [...known.filter((other) => other.id !== entry.id), entry]);
    try {
      await store.act(() => ({ kind: "enter", label, values: Object.fromEntries(values), rounding }));
      drafts.discard(entry.id);
      setEntries((known) => known.filter((other) => other !== entry));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      keepUnsaved(quoted(values), cells, place, error.message);
      const refused = {
        ...entry,
        reason: error.message,
        canBeRounded: error.message.includes("nearest value"),
      };
      setEntries((known) => known.map((other) => (other === entry ? refused : other)));
    }
  }

  // The frame can discard a refused entry too.
  const isKept = (entry: Entry) => !entry.reason || drafts.refused.value.has(entry.id);
  return {
    entries: entries.filter(isKept),
    enter,
    keepUnsaved,
    discard: (entry: Entry) => drafts.discard(entry.id),
  };
}
