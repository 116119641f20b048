import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Dialog } from "./Dialog";

interface Question {
  title: string;
  body?: ComponentChildren;
  /** The labels of the buttons. The first is the primary one. */
  answers: readonly string[];
}

/** `ask` resolves to the label of the answer, or to null if cancelled. Render `dialog` anywhere. */
export function useQuestion() {
  const [open, setOpen] = useState<(Question & { resolve: (answer: string | null) => void }) | null>(null);

  function ask(question: Question): Promise<string | null> {
    return new Promise((resolve) => setOpen({ ...question, resolve }));
  }

  function close(answer: string | null): void {
    open?.resolve(answer);
    setOpen(null);
  }

  const buttons = open?.answers.map((answer, at) => (
    <button key={answer} type="button" class={at === 0 ? "primary" : ""} onClick={() => close(answer)}>
      {answer}
    </button>
  ));
  const dialog = open && (
    <Dialog title={open.title} onClose={() => close(null)} actions={buttons}>
      {open.body}
    </Dialog>
  );
  return { ask, dialog };
}
