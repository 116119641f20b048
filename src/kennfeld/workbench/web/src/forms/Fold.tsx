import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";

interface Props {
  summary: string;
  /** What is set inside, so that nothing that counts is hidden. */
  note?: string;
  children: ComponentChildren;
}

/** Folded content. It is built only once it is opened, since a study has a thousand settings. */
export function Fold({ summary, note, children }: Props) {
  const [wasOpened, setOpened] = useState(false);
  return (
    <details class="fold" onToggle={() => setOpened(true)}>
      <summary>
        {summary} {note && <span class="muted">(set: {note})</span>}
      </summary>
      {wasOpened && children}
    </details>
  );
}
