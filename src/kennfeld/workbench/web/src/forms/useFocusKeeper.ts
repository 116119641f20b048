import { useLayoutEffect, useRef } from "preact/hooks";

const FOCUSABLE = "input, select, button, summary";

/** A ref for a container. If its focused control is removed, the one that takes its place gets the focus. */
export function useFocusKeeper<Container extends HTMLElement>() {
  const container = useRef<Container>(null);
  const controls = () => [...(container.current?.querySelectorAll<HTMLElement>(FOCUSABLE) ?? [])];
  // This runs before the page is changed, and the effect after it.
  const position = controls().indexOf(document.activeElement as HTMLElement);
  useLayoutEffect(() => {
    if (position < 0 || document.activeElement !== document.body) return;
    const remaining = controls();
    (remaining[position] ?? remaining.at(-1))?.focus();
  });
  return container;
}
