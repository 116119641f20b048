import "./forms.css";
import type { ComponentChildren, TargetedInputEvent } from "preact";
import { useId, useRef, useState } from "preact/hooks";
import { Refusal } from "../api/client";
import { useApp } from "../state/app";
import { useStudy } from "../state/study";
import { afterPress } from "./afterPress";
import type { Codec } from "./codecs";
import { Labelled, type LabelProps } from "./Labelled";

interface TextFieldProps<Value> extends LabelProps {
  /** Tells the field from all others of the study, such as `model.inputs`. Refused text is kept under it. */
  id: string;
  value: Value | null | undefined;
  codec: Codec<Value>;
  /** Gets null for an empty field. If it throws a `Refusal`, the text stays and the run waits for it. */
  onCommit: (value: Value | null) => unknown;
  placeholder?: string;
  /** Offered while typing. */
  suggestions?: readonly string[];
  /** What is wrong with the saved value. */
  problem?: string;
  /** Shown beside the input. */
  children?: ComponentChildren;
}

/** An input that saves on Enter and when it is left. Escape goes back to the saved value. */
export function TextField<Value>(props: TextFieldProps<Value>) {
  const { id, label, value, codec, onCommit, placeholder, suggestions } = props;
  const { router } = useApp();
  const { drafts } = useStudy();
  const listId = useId();
  const [typed, setTyped] = useState<string | null>(null);
  /** The text that is being saved. Leaving the field after Enter must not save it twice. */
  const sending = useRef<string | null>(null);

  const saved = value === null || value === undefined ? "" : codec.show(value);
  const refused = drafts.refused.value.get(id);

  async function commit(text: string): Promise<void> {
    if (text === sending.current) return;
    const href = router.href(router.view.peek());
    const isUnchanged = text.trim() === saved && sending.current === null;
    sending.current = text;
    try {
      if (!isUnchanged) await onCommit(text.trim() ? codec.parse(text.trim()) : null);
      drafts.discard(id);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      drafts.keep(id, { label, text, reason: error.message, href });
    } finally {
      if (sending.current === text) sending.current = null;
      // The user may have typed on in the meantime.
      setTyped((latest) => (latest === text ? null : latest));
    }
  }

  function onInput(event: TargetedInputEvent<HTMLInputElement>): void {
    const text = event.currentTarget.value;
    setTyped(text);
    const wasPicked = (event.inputType ?? "insertReplacementText") === "insertReplacementText";
    if (wasPicked && suggestions?.includes(text)) void commit(text);
  }

  function onBlur({ currentTarget: input }: { currentTarget: HTMLInputElement }): void {
    // Switching to another window, say to copy a number from it, does not finish the entry.
    if (!input.isConnected || document.activeElement === input) return;
    const text = input.value;
    if (typed === null && text === (refused?.text ?? saved)) return;
    afterPress(() => void commit(text));
  }

  function onKeyDown(event: KeyboardEvent & { currentTarget: HTMLInputElement }): void {
    if (event.key === "Enter") {
      // Otherwise the same key would go on to answer a question that `onCommit` asks.
      event.preventDefault();
      if (!event.repeat) void commit(event.currentTarget.value);
    }
    if (event.key === "Escape" && (typed !== null || refused)) {
      event.preventDefault();
      setTyped(null);
      drafts.discard(id);
    }
  }

  return (
    <Labelled {...props} problem={refused?.reason ?? props.problem}>
      {(attributes) => (
        <>
          <input
            {...attributes}
            type="text"
            autocomplete="off"
            spellcheck={false}
            list={suggestions && listId}
            placeholder={placeholder}
            data-saved={typed === null || undefined}
            value={typed ?? refused?.text ?? saved}
            onInput={onInput}
            onBlur={onBlur}
            onKeyDown={onKeyDown}
          />
          {suggestions && (
            <datalist id={listId}>
              {suggestions.map((suggestion) => (
                <option key={suggestion} value={suggestion} />
              ))}
            </datalist>
          )}
          {props.children}
        </>
      )}
    </Labelled>
  );
}
