/** A steady-state model's predictions of rows that it has not seen. */

import { useCallback, useMemo } from "preact/hooks";
import type { Schemas } from "../../api/client";
import { shown, withUnit } from "../../components/numbers";
import { rangeOf } from "../../components/scale";
import type { Painter } from "../../rows/charts/Painter";
import { type Link, Scatter, type Variable } from "../../rows/charts/Scatter";
import { Legend, Titled } from "../../rows/charts/Titled";
import { useRows } from "../../rows/RowsProvider";
import { picked } from "../../rows/selection";
import type { Score } from "./Scores";

type Points = Schemas["PointsOut"];

const LISTED_ERRORS = 8;

interface Props {
  score: Score;
  points: Points;
}

export function RowResiduals({ score, points }: Props) {
  const { selection } = useRows();
  const current = selection.value;
  const { rows, study_rows: studyRows, measured, predicted } = points;
  const errors = useMemo(
    () => measured.map((value, at) => value - (predicted[at] ?? 0)),
    [measured, predicted],
  );
  const common = useMemo(() => rangeOf([measured, predicted]), [measured, predicted]);
  const selected = useMemo(
    () => Uint8Array.from(studyRows, (own) => (own.some((row) => current.rows.has(row)) ? 1 : 0)),
    [studyRows, current],
  );
  const link: Link = {
    selected,
    nameOf: (position) => `${points.are_sweeps ? "Sweep from row" : "Row"} ${rows[position]}`,
    onSelect: (positions, extend) => {
      const numbers = positions.flatMap((position) => studyRows[position] ?? []);
      selection.value = picked(current, numbers, extend);
    },
  };

  const prediction = { name: "Predicted", unit: score.unit, values: predicted };
  const error = { name: "Measured − predicted", unit: score.error_unit, values: errors };
  const unlinked = studyRows.filter((own) => own.length === 0).length;
  return (
    <>
      <div class="row-residuals">
        <ResidualPlot
          x={{ name: "Measured", unit: score.unit, values: measured, range: common }}
          y={{ ...prediction, range: common }}
          ideal="diagonal"
          {...{ points, link }}
        />
        <ResidualPlot x={prediction} y={error} ideal="zero" {...{ points, link }} />
        <ResidualPlot
          x={{ name: "Row", unit: "", values: rows }}
          y={error}
          ideal="zero"
          {...{ points, link }}
        />
        <LargestErrors {...{ points, errors, link }} unit={score.error_unit} />
      </div>
      <Legend entries={{ point: "Held out", warning: "Suspected outlier", selected: "Selected" }} />
      {unlinked > 0 && (
        <p class="help">
          {unlinked} of these points cannot be selected: they are of another file, or their rows have changed
          since the run.
        </p>
      )}
    </>
  );
}

interface PlotProps {
  x: Variable;
  y: Variable;
  /** Where the points of a perfect model would lie. */
  ideal: "diagonal" | "zero";
  points: Points;
  link: Link;
}

function ResidualPlot({ x, y, ideal, points, link }: PlotProps) {
  const beneath = useCallback(
    (painter: Painter) => {
      const { low, high } = painter.axes.x.range;
      if (ideal === "diagonal") painter.guide([low, low], [high, high]);
      else painter.guide([low, 0], [high, 0]);
    },
    [ideal],
  );
  const above = useCallback(
    (painter: Painter) => {
      const only = points.is_outlier.map(Number);
      painter.markers({ x: x.values, y: y.values }, "warning", { only, shape: "diamond", radius: 6.5 });
    },
    [points, x.values, y.values],
  );
  return (
    <Titled x={withUnit(x)} y={withUnit(y)}>
      <Scatter {...{ x, y, link, beneath, above }} />
    </Titled>
  );
}

/** The way to the same selection by keyboard. Suspected outliers come first, and all of them are listed. */
function LargestErrors({
  points,
  errors,
  link,
  unit,
}: {
  points: Points;
  errors: number[];
  link: Link;
  unit: string;
}) {
  const listed = useMemo(() => {
    const bySize = [...errors.keys()].sort((a, b) => Math.abs(errors[b] ?? 0) - Math.abs(errors[a] ?? 0));
    const outliers = bySize.filter((position) => points.is_outlier[position]);
    return [...new Set([...outliers, ...bySize.slice(0, LISTED_ERRORS)])];
  }, [points, errors]);
  return (
    <div class="largest-errors">
      <table class="pick-list">
        <thead>
          <tr>
            <th>Largest errors</th>
            <th class="number">{unit || "Error"}</th>
          </tr>
        </thead>
        <tbody>
          {listed.map((position) => (
            <tr key={position}>
              <td>
                <label class="checkbox">
                  <input
                    type="checkbox"
                    checked={link.selected[position] === 1}
                    disabled={points.study_rows[position]?.length === 0}
                    onChange={() => link.onSelect([position], true)}
                  />
                  {link.nameOf(position)}
                  {points.is_outlier[position] && <span class="caution"> outlier?</span>}
                </label>
              </td>
              <td class="number">{shown(errors[position], 3)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
