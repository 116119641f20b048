import "./forms.css";
import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";

export interface LabelProps {
  label: string;
  /** In a table, whose heading says it, only screen readers get the label. */
  hideLabel?: boolean;
  help?: string;
  unit?: string;
}

interface ControlAttributes {
  id: string;
  "aria-invalid": boolean;
  "aria-describedby": string;
}

interface Props extends LabelProps {
  problem?: string;
  children: (attributes: ControlAttributes) => ComponentChildren;
}

/** A control with its label, its unit, its help and what is wrong with it. */
export function Labelled({ label, hideLabel, help, unit, problem, children }: Props) {
  const id = useId();
  return (
    <div class={hideLabel ? "field bare" : "field"}>
      <label for={id} class={hideLabel ? "visually-hidden" : undefined}>
        {label}
      </label>
      <div class="control">
        {children({ id, "aria-invalid": Boolean(problem), "aria-describedby": `${id}-notes` })}
        {unit && <span class="muted">{unit}</span>}
      </div>
      <div class="notes" id={`${id}-notes`}>
        {problem && (
          <p class="problem" role="alert">
            {problem}
          </p>
        )}
        {help && <p class="help">{help}</p>}
      </div>
    </div>
  );
}
