/** The sweeps one by one: each response's points and curve, and the features that are taken from them. */

import { useCallback, useEffect, useMemo, useState } from "preact/hooks";
import { answer, type Schemas } from "../../api/client";
import { useQuery } from "../../api/useQuery";
import { Button } from "../../components/Button";
import { Loaded } from "../../components/layout";
import { amountOf, type Quantity, shown, withUnit } from "../../components/numbers";
import { rangeOf } from "../../components/scale";
import type { Painter } from "../../rows/charts/Painter";
import { Scatter } from "../../rows/charts/Scatter";
import { Legend, Titled } from "../../rows/charts/Titled";
import type { Rows } from "../../rows/Rows";
import { useRows } from "../../rows/RowsProvider";
import { Scroller } from "../../rows/Scroller";
import { picked, selectedFlags, selectionOf } from "../../rows/selection";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";

type Sweeps = Schemas["SweepsOut"];
type Feature = Schemas["FeatureOut"];

export function SweepBrowser({ rows }: { rows: Rows }) {
  const { api } = useApp();
  const study = useStudy();
  const query = useQuery(() => answer(api.GET("/api/sweeps", { params: study.params })), [rows]);
  return (
    <Loaded query={query}>
      {(sweeps) =>
        sweeps ? (
          <Browser sweeps={sweeps} />
        ) : (
          <p class="muted">No curves can be fitted. The message below says why.</p>
        )
      }
    </Loaded>
  );
}

function Browser({ sweeps: { over, fixed, sweeps } }: { sweeps: Sweeps }) {
  const { api } = useApp();
  const study = useStudy();
  const { selection } = useRows();
  const [wanted, setWanted] = useState(0);
  const position = Math.max(Math.min(wanted, sweeps.length - 1), 0);
  const sweep = sweeps[position];

  // A point that is selected in another plot, or in the table, brings its sweep into view.
  const current = selection.value;
  useEffect(() => {
    const hasSelectedRow = ({ rows }: { rows: number[] }) => rows.some((row) => current.rows.has(row));
    const found = sweeps.findIndex(hasSelectedRow);
    if (found >= 0 && !(sweep && hasSelectedRow(sweep))) setWanted(found);
  }, [current]);

  const query = useQuery(
    () => answer(api.GET("/api/sweeps/curves", { params: { query: { ...study.params.query, position } } })),
    [sweeps, position],
  );
  if (!sweep) return null;

  const settingsOf = (values: (number | null)[]) =>
    fixed.map(({ name, unit }, at) => `${name} ${amountOf(values[at], unit)}`).join(", ");
  const nextMarked = [...sweeps.keys()]
    .map((offset) => (position + 1 + offset) % sweeps.length)
    .find((at) => sweeps[at]?.status !== "good");
  return (
    <div class="plot-pane">
      <div class="sweep-tools">
        <Button disabled={position === 0} onClick={() => setWanted(position - 1)}>
          Previous
        </Button>
        <select
          aria-label="Sweep"
          value={position}
          onChange={(event) => setWanted(Number(event.currentTarget.value))}
        >
          {sweeps.map(({ name, status, settings, rows }, at) => (
            <option key={rows[0]} value={at}>
              {`Sweep ${name}${status === "good" ? "" : ` (${status})`}: ${settingsOf(settings)}`}
            </option>
          ))}
        </select>
        <Button disabled={position === sweeps.length - 1} onClick={() => setWanted(position + 1)}>
          Next
        </Button>
        <Button
          title="The next sweep that is doubtful or rejected"
          disabled={nextMarked === undefined}
          onClick={() => setWanted(nextMarked ?? position)}
        >
          Next marked
        </Button>
        <Button
          onClick={() => {
            selection.value = selectionOf(sweep.rows);
          }}
        >
          Select this sweep
        </Button>
      </div>
      <Loaded query={query}>
        {({ curves, features }) => (
          <div class="sweep" aria-busy={query.isLoading}>
            <Scroller class="plot-scroller sweep-curves" label="Curves">
              {curves.map((curve) => (
                <Curve key={curve.response.name} over={over} curve={curve} features={features} />
              ))}
            </Scroller>
            <Scroller class="sweep-features" label="Features">
              <strong class={`sweep-status ${sweep.status}`}>
                {position + 1} of {sweeps.length}: {sweep.status}
              </strong>
              {sweep.remarks.map((remark) => (
                <p key={remark}>{remark}.</p>
              ))}
              <dl>
                {features.map((feature) => (
                  <div key={feature.name}>
                    <dt>{feature.name}</dt>
                    <dd>{featureText(feature)}</dd>
                  </div>
                ))}
              </dl>
              <p class="help">± is two standard errors.</p>
            </Scroller>
          </div>
        )}
      </Loaded>
      <Legend
        entries={{
          point: "Measured",
          model: "Curve",
          warning: "Not used for the curve",
          selected: "Selected",
        }}
      />
    </div>
  );
}

function featureText({ value, standard_error: error, lower, upper, unit }: Feature): string {
  if (value !== null)
    return error ? `${shown(value)} ± ${amountOf(2 * error, unit, 2)}` : amountOf(value, unit);
  if (lower !== null && upper !== null) return `between ${shown(lower)} and ${amountOf(upper, unit)}`;
  if (lower !== null) return `at least ${amountOf(lower, unit)}`;
  return upper === null ? "not found" : `at most ${amountOf(upper, unit)}`;
}

function Curve({
  over,
  curve,
  features,
}: {
  over: Quantity;
  curve: Schemas["CurveOut"];
  features: Feature[];
}) {
  const { selection } = useRows();
  const current = selection.value;
  const selected = useMemo(() => selectedFlags(current, curve.rows), [current, curve]);
  const range = useMemo(() => rangeOf([curve.y, curve.curve_y], 0.1), [curve]);

  const beneath = useCallback(
    (painter: Painter) => {
      painter.trace({ x: curve.curve_x, y: curve.curve_y }, "model", { width: 2 });
      const positions = features.filter(({ on_curve }) => on_curve === curve.response.name);
      positions.forEach(({ name, value, lower, upper }, level) => {
        if (value !== null) painter.mark(value, name, level);
        else if (lower !== null) painter.mark(lower, `${name} is beyond`, level);
        else if (upper !== null) painter.mark(upper, `${name} is beyond`, level);
      });
    },
    [curve, features],
  );
  const above = useCallback(
    (painter: Painter) => {
      const only = curve.is_used.map((isUsed) => (isUsed ? 0 : 1));
      painter.markers(curve, "warning", { only, shape: "cross", radius: 6 });
    },
    [curve],
  );
  const link = {
    selected,
    nameOf: (position: number) => `Row ${curve.rows[position]}`,
    onSelect: (positions: number[], extend: boolean) => {
      const rows = positions.map((position) => curve.rows[position] ?? 0);
      selection.value = picked(current, rows, extend);
    },
  };
  return (
    <Titled x={withUnit(over)} y={withUnit(curve.response)}>
      <Scatter
        x={{ ...over, values: curve.x }}
        y={{ ...curve.response, values: curve.y, range }}
        {...{ link, beneath, above }}
        radius={3.5}
      />
    </Titled>
  );
}
