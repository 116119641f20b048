/** Each plotted channel against each other one, with every row. */

import { useMemo } from "preact/hooks";
import { counted, withUnit } from "../../components/numbers";
import { LEFT_MARGIN } from "../../rows/charts/Chart";
import { type Link, Scatter, type Variable } from "../../rows/charts/Scatter";
import { Titled } from "../../rows/charts/Titled";
import type { Rows } from "../../rows/Rows";
import { useRows } from "../../rows/RowsProvider";
import { Scroller } from "../../rows/Scroller";
import { picked, selectedFlags } from "../../rows/selection";

const MIN_PANEL_WIDTH = 84;
const MIN_PANEL_HEIGHT = 54;

export function ScatterMatrix({ rows, plotted }: { rows: Rows; plotted: readonly string[] }) {
  const { selection } = useRows();
  const current = selection.value;
  const selected = useMemo(() => selectedFlags(current, rows.numbers), [current, rows]);
  const link: Link = {
    selected,
    nameOf: (position) => `Row ${rows.numbers[position]}`,
    onSelect: (positions, extend) => {
      const numbers = positions.map((position) => rows.numbers[position] ?? 0);
      selection.value = picked(current, numbers, extend);
    },
  };

  const numeric = rows.data.channels.filter((channel) => channel.is_numeric);
  const channels = plotted.flatMap((name) => numeric.filter((channel) => channel.name === name));
  const variables = channels.flatMap(({ name, unit }): Variable[] => {
    const values = rows.column(name);
    return values instanceof Float64Array ? [{ name, unit, values }] : [];
  });
  const [only] = variables;
  if (channels.length === 0) {
    return <p class="muted">Tick channels under Plot to see where the points lie.</p>;
  }
  if (!only || variables.length < channels.length) {
    return <p class="muted">Reading the channels…</p>;
  }

  const others = numeric.filter((channel) => !plotted.includes(channel.name)).map(({ name }) => name);
  const incomplete = channels.filter(({ missing }) => missing > 0).map(({ name }) => name);
  const caption = [
    `All ${counted(rows.data.count, "row")} are drawn`,
    incomplete.length > 0 ? `, but for the missing values of ${incomplete.join(", ")}. ` : ". ",
    others.length > 0 ? `Not plotted: ${others.join(", ")}.` : "",
  ].join("");
  return (
    <div class="plot-pane">
      <Scroller class="plot-scroller" label="Scatter plots">
        {variables.length === 1 ? (
          <Titled x="Row" y={withUnit(only)}>
            <Scatter x={{ name: "Row", unit: "", values: rows.numbers }} y={only} link={link} />
          </Titled>
        ) : (
          <Pairs variables={variables} link={link} />
        )}
      </Scroller>
      <p class="plot-caption" title={caption}>
        {caption}
      </p>
    </div>
  );
}

/** The lower triangle. Its first column and last row are larger, by the room for the ticks' values. */
function Pairs({ variables, link }: { variables: Variable[]; link: Link }) {
  const across = variables.slice(0, -1);
  const down = variables.slice(1);
  const size = down.length;
  const style = {
    gridTemplateColumns: `auto ${LEFT_MARGIN}px repeat(${size}, minmax(${MIN_PANEL_WIDTH}px, 1fr))`,
    gridTemplateRows: `repeat(${size}, minmax(${MIN_PANEL_HEIGHT}px, 1fr)) 14px auto`,
  };
  return (
    <div class="scatter-matrix" style={style}>
      {down.map((y, row) => (
        <div
          key={y.name}
          class="axis-title upright"
          title={withUnit(y)}
          style={{ gridArea: `${row + 1} / 1` }}
        >
          {withUnit(y)}
        </div>
      ))}
      {down.flatMap((y, row) =>
        across.slice(0, row + 1).map((x, column) => {
          const sides = { bottom: row === size - 1, left: column === 0 };
          const gridRow = `${row + 1} / span ${sides.bottom ? 2 : 1}`;
          const gridColumn = sides.left ? "2 / span 2" : `${column + 3}`;
          return (
            <div key={`${x.name}\n${y.name}`} style={{ gridRow, gridColumn }}>
              <Scatter x={x} y={y} link={link} sides={sides} radius={size > 3 ? 2 : 2.5} />
            </div>
          );
        }),
      )}
      {across.map((x, column) => (
        <div
          key={x.name}
          class="axis-title"
          title={withUnit(x)}
          style={{ gridArea: `${size + 2} / ${column + 3}` }}
        >
          {withUnit(x)}
        </div>
      ))}
    </div>
  );
}
