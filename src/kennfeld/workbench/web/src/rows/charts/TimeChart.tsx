/** Traces over time, in which a drag selects a stretch and a click selects what lies at that time. */

import { useCallback, useMemo } from "preact/hooks";
import { amountOf, shown } from "../../components/numbers";
import { type Range, rangeOf } from "../../components/scale";
import { Chart } from "./Chart";
import { firstAtLeast, positionsBetween } from "./geometry";
import type { Painter } from "./Painter";

interface Trace {
  readonly name: string;
  readonly values: Float64Array;
}

/** What all the charts of one log or trip share. */
export interface Timeline {
  readonly seconds: Float64Array;
  /** The times in view. */
  readonly view: Range;
  /** The times that are selected. */
  readonly selected: readonly Range[];
  readonly onStretch: (start: number, end: number) => void;
  readonly onPick: (position: number, extend: boolean) => void;
}

interface Props {
  label: string;
  unit: string;
  timeline: Timeline;
  /** They give the range of the axis, and the values under the pointer. It should be memoised. */
  traces: readonly Trace[];
  /** Draws the traces. It should be memoised. */
  paint: (painter: Painter) => void;
  showsTimes: boolean;
}

export function TimeChart({ label, unit, timeline, traces, paint, showsTimes }: Props) {
  const { seconds, view, selected } = timeline;
  const range = useMemo(() => {
    const { first, end } = positionsBetween(seconds, view);
    return rangeOf(traces.map(({ values }) => values.subarray(first, end)));
  }, [seconds, view, traces]);
  const paintSelection = useCallback(
    (painter: Painter) => {
      for (const times of selected) {
        painter.band(times, "shade");
      }
    },
    [selected],
  );
  const positionAt = (time: number) => Math.min(firstAtLeast(seconds, time), seconds.length - 1);

  return (
    <Chart
      label={label}
      x={view}
      y={range}
      sides={{ bottom: showsTimes, left: true }}
      paint={paint}
      paintSelection={paintSelection}
      dragsAlongX
      onDrag={({ x }) => {
        // The stretch begins and ends at rows in view, so that the study file gets their times.
        const dragged = { low: Math.max(x.low, view.low), high: Math.min(x.high, view.high) };
        const { first, end } = positionsBetween(seconds, dragged);
        if (end > first) {
          timeline.onStretch(seconds[first] ?? 0, seconds[end - 1] ?? 0);
        }
      }}
      onPick={(pixel, axes, extend) => timeline.onPick(positionAt(axes.x.value(pixel.x)), extend)}
      describe={(pixel, axes) => {
        const position = positionAt(axes.x.value(pixel.x));
        const values = traces.map(({ name, values }) => `${name}: ${amountOf(values[position], unit, 5)}`);
        return [`${shown(seconds[position], 13)} s`, ...values].join("\n");
      }}
    />
  );
}
