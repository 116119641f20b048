import { useState } from "preact/hooks";
import { shown, withUnit } from "../../components/numbers";
import { shareOf } from "../../components/scale";
import { parseNumber } from "../../forms/codecs";
import { useApp } from "../../state/app";
import { X_TICKS } from "./drawing";
import type { Explorer } from "./explorer";
import type { Input } from "./point";
import { innerTicksOf, snapped } from "./scales";

/** The foot of an input's column: its ticks, a slider, and a box that takes values beyond the range too. */
export function InputControl({ explorer, input }: { explorer: Explorer; input: Input }) {
  const { notices } = useApp();
  const [typed, setTyped] = useState<string | null>(null);
  const value = explorer.point.value[input.name] ?? input.start;

  function slide(to: number): void {
    setTyped(null);
    void notices.attempt(() => explorer.move(input.name, snapped(to, input)));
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
