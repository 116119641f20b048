import { Fragment, type TargetedPointerEvent } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { Card } from "../../components/layout";
import { shown, withUnit } from "../../components/numbers";
import { useIsDark, useSize } from "../../components/observing";
import { shareOf } from "../../components/scale";
import { useApp } from "../../state/app";
import { drawSection, type Palette, paletteOf, type Section, Y_TICKS } from "./drawing";
import type { Explorer } from "./explorer";
import { InputControl } from "./InputControl";
import { innerTicksOf, snapped } from "./scales";

const LEGEND = {
  band: "Prediction, 90% interval",
  nearby: "Nearby rows, by their leave-one-out errors",
  limit: "Limit",
  veil: "Not measured",
};

/** A row of plots for each response, and a column for each input. */
export function IntersectionPlots({ explorer }: { explorer: Explorer }) {
  const { inputs, responses } = explorer.frame;
  const isDark = useIsDark();
  const palette = useMemo(() => paletteOf(document.documentElement), [isDark]);
  const counts = { "--inputs": inputs.length, "--responses": responses.length };
  return (
    <Card title="Drag in any plot" actions={<Legend explorer={explorer} />}>
      <div class="explore" style={counts}>
        {responses.map((response, row) => (
          <Fragment key={response.name}>
            <Prediction explorer={explorer} row={row} />
            {inputs.map((input, column) => (
              <OnePlot key={input.name} explorer={explorer} row={row} column={column} palette={palette} />
            ))}
          </Fragment>
        ))}
        <div />
        {inputs.map((input) => (
          <InputControl key={input.name} explorer={explorer} input={input} />
        ))}
      </div>
    </Card>
  );
}

function Legend({ explorer }: { explorer: Explorer }) {
  const isInside = explorer.shown.value.found.is_inside;
  return (
    <>
      {Object.entries(LEGEND).map(([name, text]) => (
        <span key={name} class="explore-key" data-key={name}>
          {text}
        </span>
      ))}
      <span class={`explore-region ${isInside ? "inside" : "outside"}`} role="status">
        {isInside ? "Inside the measured region" : "Outside the measured region"}
      </span>
    </>
  );
}

/** A response's value at the point, beside the ticks of its plots. */
function Prediction({ explorer, row }: { explorer: Explorer; row: number }) {
  const response = explorer.frame.responses[row];
  const scale = explorer.scales.value[row];
  const [low, median, high] = explorer.shown.value.found.here[row] ?? [];
  if (!response || !scale) return null;
  return (
    <div class="explore-response">
      <span class="name">{withUnit(response)}</span>
      <strong>{shown(median)}</strong>
      <small>
        {shown(low)} to {shown(high)}
      </small>
      {innerTicksOf(scale, Y_TICKS).map((tick) => (
        <span key={tick} class="tick" aria-hidden style={{ top: `${100 * (1 - shareOf(tick, scale))}%` }}>
          {shown(tick, 6)}
        </span>
      ))}
    </div>
  );
}

interface PlotProps {
  explorer: Explorer;
  row: number;
  column: number;
  palette: Palette;
}

function OnePlot({ explorer, row, column, palette }: PlotProps) {
  const { notices } = useApp();
  const canvas = useRef<HTMLCanvasElement>(null);
  const size = useSize(canvas);
  const section = sectionOf(explorer, row, column);
  const input = explorer.frame.inputs[column];

  useLayoutEffect(() => {
    const context = canvas.current?.getContext("2d");
    if (!context || !section) return;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    drawSection(context, size, section, palette);
  });
  if (!input || !section) return null;

  const follow = (event: TargetedPointerEvent<HTMLCanvasElement>) => {
    if (event.type === "pointerdown") event.currentTarget.setPointerCapture(event.pointerId);
    if (!event.currentTarget.hasPointerCapture(event.pointerId)) return;
    const value = input.low + (event.offsetX / size.width) * (input.high - input.low);
    void notices.attempt(() => explorer.move(input.name, snapped(value, input)));
  };

  return (
    <canvas
      ref={canvas}
      role="img"
      aria-label={`${explorer.frame.responses[row]?.name} along ${input.name}`}
      width={Math.round(size.width * devicePixelRatio)}
      height={Math.round(size.height * devicePixelRatio)}
      onPointerDown={follow}
      onPointerMove={follow}
      onLostPointerCapture={() => notices.attempt(explorer.settle)}
    />
  );
}

function sectionOf(explorer: Explorer, row: number, column: number): Section | null {
  const { point, found } = explorer.shown.value;
  const input = explorer.frame.inputs[column];
  const up = explorer.scales.value[row];
  const nearby = found.nearby[column];
  if (!input || !up || !nearby) return null;
  const [low = [], median = [], high = []] = (found.curves[row] ?? []).map((curves) => curves[column]);
  return {
    across: input,
    up,
    low,
    median,
    high,
    limits: explorer.frame.responses[row]?.limits ?? [],
    unmeasured: found.unmeasured[column] ?? [],
    nearby: { ...nearby, y: nearby.y[row] ?? [] },
    point: { x: point[input.name] ?? input.start, y: found.here[row]?.[1] ?? null },
  };
}
