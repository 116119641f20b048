import type { ComponentChildren } from "preact";

interface Props {
  label: string;
  class: string;
  children: ComponentChildren;
}

/** An area that may scroll, and holds nothing that takes the focus. */
export function Scroller({ label, children, ...rest }: Props) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: without the focus, no key could scroll it
    <section class={rest.class} aria-label={label} tabIndex={0}>
      {children}
    </section>
  );
}
