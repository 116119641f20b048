import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { useApp } from "../state/app";

interface Props {
  /** If it returns a promise, further clicks are ignored until that settles. A `Refusal` is shown. */
  onClick: () => unknown;
  kind?: "primary" | "quiet" | "danger";
  disabled?: boolean;
  /** For a button whose content is a symbol, or is not enough on its own. */
  label?: string;
  title?: string;
  pressed?: boolean;
  class?: string;
  children: ComponentChildren;
}

export function Button({ onClick, kind, disabled, label, title, pressed, children, ...rest }: Props) {
  const { notices } = useApp();
  const [isBusy, setBusy] = useState(false);
  // State reaches the handler only with the next render, which a double click may precede.
  const isWorking = useRef(false);

  async function click(event: MouseEvent): Promise<void> {
    // The second click of a double click may hit a button that has only just taken the place of another.
    // Plain buttons, such as Undo, may be clicked in quick succession.
    const isRepeat = event.detail > 1 && (kind !== undefined || rest.class !== undefined);
    if (isWorking.current || disabled || isRepeat) return;
    isWorking.current = true;
    setBusy(true);
    try {
      await notices.attempt(onClick);
    } finally {
      isWorking.current = false;
      setBusy(false);
    }
  }

  // With the attribute `disabled`, a button that has the focus would drop it.
  return (
    <button
      type="button"
      class={[kind, rest.class].filter(Boolean).join(" ")}
      aria-disabled={disabled}
      aria-busy={isBusy}
      aria-label={label}
      aria-pressed={pressed}
      title={title ?? label}
      onClick={click}
    >
      {children}
    </button>
  );
}
