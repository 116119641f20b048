/** Controls without typed text. Each shows the new choice at once, and goes back if it is refused. */
import { useState } from "preact/hooks";
import { useApp } from "../state/app";
import { Labelled, type LabelProps } from "./Labelled";

function usePendingChoice<Choice>(saved: Choice, save: (choice: Choice) => unknown) {
  const { notices } = useApp();
  const [pending, setPending] = useState<{ choice: Choice } | null>(null);

  async function choose(choice: Choice): Promise<void> {
    const mine = { choice };
    setPending(mine);
    await notices.attempt(() => save(choice));
    setPending((latest) => (latest === mine ? null : latest));
  }
  return { shown: pending ? pending.choice : saved, choose };
}

interface Option {
  value: string;
  label: string;
}

interface SelectProps extends LabelProps {
  value: string;
  options: readonly (Option | string)[];
  onChange: (value: string) => unknown;
  problem?: string;
  disabled?: boolean;
}

export function Select({ value, options, onChange, disabled, ...labels }: SelectProps) {
  const { shown, choose } = usePendingChoice(value, onChange);
  const all = options.map((option) =>
    typeof option === "string" ? { value: option, label: option } : option,
  );
  // The file may hold a value that is not on offer. It must not look like another.
  if (!all.some((option) => option.value === shown)) all.unshift({ value: shown, label: shown });
  return (
    <Labelled {...labels}>
      {(attributes) => (
        <select
          {...attributes}
          value={shown}
          disabled={disabled}
          onChange={(event) => choose(event.currentTarget.value)}
        >
          {all.map((option) => (
            <option key={option.value} value={option.value}>
              {option.label}
            </option>
          ))}
        </select>
      )}
    </Labelled>
  );
}

interface CheckboxProps {
  label: string;
  checked: boolean;
  onChange: (checked: boolean) => unknown;
}

export function Checkbox({ label, checked, onChange }: CheckboxProps) {
  const { shown, choose } = usePendingChoice(checked, onChange);
  return (
    <label class="checkbox">
      <input type="checkbox" checked={shown} onChange={(event) => choose(event.currentTarget.checked)} />
      {label}
    </label>
  );
}
