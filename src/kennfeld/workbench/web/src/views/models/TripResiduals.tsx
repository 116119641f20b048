/** A dynamic model's free runs over the test trips. */

import type { ComponentChildren } from "preact";
import { useCallback, useMemo, useState } from "preact/hooks";
import type { Schemas } from "../../api/client";
import { withUnit } from "../../components/numbers";
import type { Painter } from "../../rows/charts/Painter";
import { TimeChart, type Timeline } from "../../rows/charts/TimeChart";
import { Legend, Titled } from "../../rows/charts/Titled";
import type { Rows } from "../../rows/Rows";
import { useRows } from "../../rows/RowsProvider";
import { StretchFields } from "../../rows/StretchFields";
import { picked, selectionOfStretch, UNUSED } from "../../rows/selection";
import { selectedTimes } from "../../rows/times";
import { useZoom, ZoomButtons } from "../../rows/Zoom";
import type { Score } from "./Scores";

type Trip = Schemas["TripOut"];

interface Props {
  score: Score;
  /** Null for the trips of a virtual engine, of which nothing can be selected. */
  rows: Rows | null;
}

export function TripResiduals({ trips, ...props }: Props & { trips: readonly Trip[] }) {
  const [chosen, setChosen] = useState(0);
  const position = Math.min(chosen, trips.length - 1);
  const trip = trips[position];
  if (!trip) return null;
  return (
    <div class="plot-pane">
      <FreeRun trip={trip} {...props}>
        <label class="row">
          Test trip
          <select value={position} onChange={(event) => setChosen(Number(event.currentTarget.value))}>
            {trips.map(({ name }, at) => (
              <option key={name} value={at}>
                {name}
              </option>
            ))}
          </select>
        </label>
      </FreeRun>
    </div>
  );
}

/** Its children stand among its tools. */
function FreeRun({ score, rows, trip, children }: Props & { trip: Trip; children: ComponentChildren }) {
  const { selection } = useRows();
  const current = selection.value;
  const { seconds, outputs, errors } = useMemo(() => tracesOf(trip), [trip]);
  const zoom = useZoom(seconds);
  const selected = useMemo(
    () => selectedTimes(current, trip.log, seconds, trip.study_rows),
    [current, trip, seconds],
  );

  // A log may have many rows to each step of the model, so a stretch is selected in the log itself.
  const log = trip.log;
  const logTimes = log === null ? undefined : rows?.logTimes(log);
  const timeline: Timeline = {
    seconds,
    view: zoom.view,
    selected,
    onStretch: (start, end) => {
      if (log === null || !logTimes) return;
      selection.value = selectionOfStretch({ log, start, end }, logTimes.seconds, logTimes.usedAs);
    },
    onPick: (position, extend) => {
      const row = trip.study_rows[position] ?? UNUSED;
      selection.value = picked(current, row === UNUSED ? [] : [row], extend);
    },
  };

  const paintOutputs = useCallback(
    (painter: Painter) => {
      const [measured, predicted] = outputs;
      painter.trace({ x: seconds, y: measured.values }, "point");
      painter.trace({ x: seconds, y: predicted.values }, "model");
    },
    [seconds, outputs],
  );
  const paintErrors = useCallback(
    (painter: Painter) => {
      const { low, high } = painter.axes.x.range;
      painter.guide([low, 0], [high, 0]);
      painter.trace({ x: seconds, y: errors[0].values }, "point");
    },
    [seconds, errors],
  );

  return (
    <>
      <div class="plot-tools">
        {children}
        {logTimes && (
          <StretchFields
            stretch={current.stretch?.log === log ? current.stretch : null}
            onStretch={timeline.onStretch}
          />
        )}
        <ZoomButtons zoom={zoom} selected={selected} />
      </div>
      <div class="trip-residuals">
        <Titled x="" y={withUnit(score)}>
          <TimeChart
            label={`${score.name}, measured and predicted, over time`}
            unit={score.unit}
            timeline={timeline}
            traces={outputs}
            paint={paintOutputs}
            showsTimes={false}
          />
        </Titled>
        <Titled x="Time [s]" y={withUnit({ name: "Error", unit: score.error_unit })}>
          <TimeChart
            label={`Error of ${score.name} over time`}
            unit={score.error_unit}
            timeline={timeline}
            traces={errors}
            paint={paintErrors}
            showsTimes
          />
        </Titled>
      </div>
      <Legend entries={{ point: "Measured", model: "Predicted from the inputs alone", shade: "Selected" }} />
    </>
  );
}

function tracesOf(trip: Trip) {
  const numbers = (values: (number | null)[]) => Float64Array.from(values, (value) => value ?? Number.NaN);
  const measured = numbers(trip.measured);
  const predicted = numbers(trip.predicted);
  const errors = measured.map((value, step) => value - (predicted[step] ?? Number.NaN));
  return {
    seconds: numbers(trip.seconds),
    outputs: [
      { name: "Measured", values: measured },
      { name: "Predicted", values: predicted },
    ],
    errors: [{ name: "Measured − predicted", values: errors }],
  } as const;
}
