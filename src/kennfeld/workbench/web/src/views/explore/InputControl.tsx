import { useState } from "preact/hooks";
import { shown, withUnit } from "../../components/numbers";
import { shareOf } from "../../components/scale";
import { parseNumber } from "../../forms/codecs";
import { useApp } from "../../state/app";
import { X_TICKS } from "./drawing";
import type { Explorer } from "./explorer";
import type { Input } from "./point";
import { innerTicksOf, snapped } from "./scales";

/** By how much of an input's range each key moves it. */
const KEY_SHARES: Record<string, number> = {
  ArrowLeft: -0.01,
  ArrowDown: -0.01,
  ArrowRight: 0.01,
  ArrowUp: 0.01,
};

/** The foot of an input's column: its ticks, a slider, and a box that takes values beyond the range too. */
export function InputControl({ explorer, input }: { explorer: Explorer; input: Input }) {
  const { notices } = useApp();
  const [typed, setTyped] = useState<string | null>(null);
  const value = explorer.point.value[input.name] ?? input.start;

  function slide(to: number): void {
    setTyped(null);
    void notices.attempt(() => explorer.move(input.name, snapped(to, input)));
  }

  /** Browsers differ in how far an arrow key moves a slider that has no step. */
  function onKeyDown(event: KeyboardEvent): void {
    const share = KEY_SHARES[event.key];
    if (!share) return;
    event.preventDefault();
    slide(value + share * (input.high - input.low));
    void notices.attempt(explorer.settle);
  }

  async function enter(text: string): Promise<void> {
    const moved = explorer.move(input.name, parseNumber(text));
    notices.clear();
    setTyped(null);
    await moved;
    await explorer.settle();
  }

  return (
    <div class="explore-input">
      <div class="ticks" aria-hidden>
        {innerTicksOf(input, X_TICKS).map((tick) => (
          <span key={tick} class="tick" style={{ left: `${100 * shareOf(tick, input)}%` }}>
            {shown(tick, 6)}
          </span>
        ))}
      </div>
      <input
        type="range"
        aria-label={`${input.name} slider`}
        min={input.low}
        max={input.high}
        step="any"
        value={value}
        onInput={(event) => slide(event.currentTarget.valueAsNumber)}
        onChange={() => notices.attempt(explorer.settle)}
        onKeyDown={onKeyDown}
      />
      <label>
        {withUnit(input)}
        <input
          type="text"
          inputMode="decimal"
          value={typed ?? shown(value, 6)}
          onInput={(event) => setTyped(event.currentTarget.value)}
          onChange={({ currentTarget }) => notices.attempt(() => enter(currentTarget.value))}
        />
      </label>
    </div>
  );
}
