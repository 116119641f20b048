/** Points that stand for rows of the study, and take part in the shared selection. */

import { useCallback, useMemo } from "preact/hooks";
import { amountOf, type Quantity } from "../../components/numbers";
import { type Range, rangeOf } from "../../components/scale";
import { Chart, type Sides } from "./Chart";
import { nearestPosition, positionsWithin } from "./geometry";
import type { Painter } from "./Painter";

export interface Variable extends Quantity {
  readonly values: ArrayLike<number>;
  /** Default: that of the values. */
  readonly range?: Range;
}

/** How the points of one or several plots are tied to the selection. */
export interface Link {
  /** 1 for each point that is selected. */
  readonly selected: Uint8Array;
  /** Such as "Row 14". */
  readonly nameOf: (position: number) => string;
  readonly onSelect: (positions: number[], extend: boolean) => void;
}

interface Props {
  x: Variable;
  y: Variable;
  link: Link;
  sides?: Sides;
  radius?: number;
  /** Draws what lies beneath the points, and what lies above them. Both should be memoised. */
  beneath?: (painter: Painter) => void;
  above?: (painter: Painter) => void;
}

export function Scatter({ x, y, link, sides, radius = 2.5, beneath, above }: Props) {
  const points = useMemo(() => ({ x: x.values, y: y.values }), [x.values, y.values]);
  const xRange = useMemo(() => x.range ?? rangeOf([x.values]), [x.range, x.values]);
  const yRange = useMemo(() => y.range ?? rangeOf([y.values]), [y.range, y.values]);
  const { selected } = link;
  const paint = useCallback(
    (painter: Painter) => {
      beneath?.(painter);
      painter.markers(points, "point", { radius });
      above?.(painter);
    },
    [points, radius, beneath, above],
  );
  const paintSelection = useCallback(
    (painter: Painter) => painter.markers(points, "selected", { only: selected, radius: radius + 1.2 }),
    [points, selected, radius],
  );
  return (
    <Chart
      label={`${y.name} against ${x.name}`}
      x={xRange}
      y={yRange}
      sides={sides}
      paint={paint}
      paintSelection={paintSelection}
      onDrag={(box, extend) => link.onSelect(positionsWithin(points, box), extend)}
      onPick={(pixel, axes, extend) => {
        const position = nearestPosition(points, axes, pixel);
        link.onSelect(position === null ? [] : [position], extend);
      }}
      describe={(pixel, axes) => {
        const position = nearestPosition(points, axes, pixel);
        if (position === null) {
          return "";
        }
        const values = [x, y].map(
          ({ name, unit, values }) => `${name}: ${amountOf(values[position], unit, 5)}`,
        );
        return [link.nameOf(position), ...values].join("\n");
      }}
    />
  );
}
