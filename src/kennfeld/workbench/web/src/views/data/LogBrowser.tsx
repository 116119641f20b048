/** A log over time: what the study uses of it, what it leaves out, and what is selected. */

import { useCallback, useEffect, useMemo, useState } from "preact/hooks";
import { type Quantity, withUnit } from "../../components/numbers";
import type { Range } from "../../components/scale";
import type { Painter } from "../../rows/charts/Painter";
import { TimeChart, type Timeline } from "../../rows/charts/TimeChart";
import { Legend, Titled } from "../../rows/charts/Titled";
import type { LogTimes, Rows } from "../../rows/Rows";
import { useRows } from "../../rows/RowsProvider";
import { Scroller } from "../../rows/Scroller";
import { StretchFields } from "../../rows/StretchFields";
import { picked, selectionOfStretch, UNUSED } from "../../rows/selection";
import { selectedTimes } from "../../rows/times";
import { useZoom, ZoomButtons } from "../../rows/Zoom";
import { type Exclusion, stretchesOf } from "./exclusions";

interface Props {
  rows: Rows;
  plotted: readonly string[];
  exclusions: readonly Exclusion[];
}

export function LogBrowser({ rows, plotted, exclusions }: Props) {
  const { selection } = useRows();
  const { logs } = rows.data;
  const [chosen, setChosen] = useState(0);

  // What is selected in another plot, or in the table, brings its log into view.
  const current = selection.value;
  useEffect(() => {
    const row = [...current.rows].at(-1); // the one that was added last
    const found =
      current.stretch?.log ?? logs.findIndex(({ last_row }) => row !== undefined && row <= last_row);
    if (found >= 0) setChosen(found);
  }, [current]);

  const position = Math.min(chosen, logs.length - 1);
  const times = rows.logTimes(position);
  return (
    <div class="plot-pane">
      {logs.length > 1 && (
        <label class="row">
          Log
          <select value={position} onChange={({ currentTarget }) => setChosen(Number(currentTarget.value))}>
            {logs.map(({ path }, at) => (
              <option key={path} value={at}>
                {path}
              </option>
            ))}
          </select>
        </label>
      )}
      {times ? (
        <Log
          key={position}
          rows={rows}
          position={position}
          times={times}
          plotted={plotted}
          exclusions={exclusions}
        />
      ) : (
        <p class="muted">Reading the log…</p>
      )}
    </div>
  );
}

function Log({ rows, position, times, plotted, exclusions }: Props & { position: number; times: LogTimes }) {
  const { selection } = useRows();
  const current = selection.value;
  const { seconds, usedAs } = times;
  const log = rows.data.logs[position];
  const path = log?.path ?? "";
  const zoom = useZoom(seconds);
  const selected = useMemo(
    () => selectedTimes(current, position, seconds, usedAs),
    [current, position, seconds, usedAs],
  );
  const excluded = useMemo(() => stretchesOf(exclusions, path), [exclusions, path]);

  const isSteady = rows.data.are_steady_points;
  // The first row of each steady window stays grey, so that two windows that touch are seen as two.
  const isUsed = useMemo(
    () => (isSteady ? usedAs.map((point, at) => (point === usedAs[at - 1] ? point : UNUSED)) : usedAs),
    [isSteady, usedAs],
  );

  const timeline: Timeline = {
    seconds,
    view: zoom.view,
    selected,
    onStretch: (start, end) => {
      selection.value = selectionOfStretch({ log: position, start, end }, seconds, usedAs);
    },
    onPick: (at, extend) => {
      const row = usedAs[at] ?? UNUSED;
      selection.value = picked(current, row === UNUSED ? [] : [row], extend);
    },
  };
  const channels = plotted.flatMap((name) => log?.channels.filter((channel) => channel.name === name) ?? []);
  const meanings = isSteady
    ? { point: "Steady point", unused: "Not settled, or left out" }
    : { point: "Used", unused: "Left out" };

  return (
    <>
      <div class="plot-tools">
        <StretchFields
          stretch={current.stretch?.log === position ? current.stretch : null}
          onStretch={timeline.onStretch}
        />
        <ZoomButtons zoom={zoom} selected={selected} />
      </div>
      <Scroller class="plot-scroller traces" label="Channels over time">
        {channels.length === 0 && <p class="muted">Tick channels under Plot to see them over time.</p>}
        {channels.map((channel, at) => {
          const isLast = at === channels.length - 1;
          const values = rows.logColumn(position, channel.name);
          return (
            <Titled key={channel.name} x={isLast ? "Time [s]" : ""} y={withUnit(channel)}>
              {values && <Channel {...{ channel, values, isUsed, excluded, timeline }} showsTimes={isLast} />}
            </Titled>
          );
        })}
      </Scroller>
      <Legend entries={{ ...meanings, excluded: "Excluded stretch", shade: "Selected" }} />
    </>
  );
}

interface ChannelProps {
  channel: Quantity;
  values: Float64Array;
  isUsed: Float64Array;
  excluded: readonly Range[];
  timeline: Timeline;
  showsTimes: boolean;
}

function Channel({ channel, values, isUsed, excluded, timeline, showsTimes }: ChannelProps) {
  const { name, unit } = channel;
  const { seconds } = timeline;
  const traces = useMemo(() => [{ name, values }], [name, values]);
  const paint = useCallback(
    (painter: Painter) => {
      for (const stretch of excluded) {
        painter.band(stretch, "excluded");
      }
      painter.trace({ x: seconds, y: values }, "unused", { width: 1 });
      painter.trace({ x: seconds, y: values }, "point", { only: isUsed, width: 2 });
    },
    [seconds, values, isUsed, excluded],
  );
  return <TimeChart label={`${name} over time`} {...{ unit, timeline, traces, paint, showsTimes }} />;
}
