import "./components.css";
import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";

interface Props {
  title: string;
  /** Called on Escape and on the button that closes it. */
  onClose: () => void;
  /** The buttons that do something. */
  actions?: ComponentChildren;
  closeLabel?: string;
  children?: ComponentChildren;
}

/**
 * A modal dialog, open for as long as it is rendered.
 * The focus starts on the dialog itself, so that the key which opened it cannot answer it.
 */
export function Dialog({ title, onClose, actions, closeLabel = "Cancel", children }: Props) {
  const element = useRef<HTMLDialogElement>(null);
  const titleId = useId();

  useLayoutEffect(() => {
    const dialog = element.current;
    const opener = document.activeElement;
    dialog?.showModal();
    (dialog?.querySelector<HTMLElement>("input[autofocus]") ?? dialog)?.focus();
    return () => {
      dialog?.close();
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);

  function onCancel(event: Event): void {
    // A file input's `cancel` bubbles up to here.
    if (event.target !== element.current) return;
    event.preventDefault();
    onClose();
  }

  return (
    <dialog ref={element} tabIndex={-1} aria-labelledby={titleId} onCancel={onCancel}>
      <h2 id={titleId}>{title}</h2>
      {children}
      <div class="row dialog-actions">
        {actions}
        <button type="button" onClick={onClose}>
          {closeLabel}
        </button>
      </div>
    </dialog>
  );
}
