import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import type { LabelProps } from "./Labelled";

interface Props extends LabelProps {
  problem?: string;
  /** Does it need the width of the whole form? */
  isWide?: boolean;
  children: ComponentChildren;
}

/** Several controls under one label, laid out like a single field. */
export function Group({ label, hideLabel, help, problem, isWide, children }: Props) {
  const id = useId();
  const classes = ["field", hideLabel && "bare", isWide && "wide"].filter(Boolean).join(" ");
  return (
    // biome-ignore lint/a11y/useSemanticElements: the legend of a fieldset cannot be placed in a grid
    <div class={classes} role="group" aria-labelledby={id}>
      <span id={id} class={hideLabel ? "visually-hidden" : "label"}>
        {label}
      </span>
      <div class="controls">{children}</div>
      <div class="notes">
        {problem && <p class="problem">{problem}</p>}
        {help && <p class="help">{help}</p>}
      </div>
    </div>
  );
}
