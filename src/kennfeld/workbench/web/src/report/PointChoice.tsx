import { useMemo, useState } from "preact/hooks";
import type { Schemas } from "../api/client";
import { Button } from "../components/Button";
import { shown } from "../components/numbers";
import { Select } from "../forms/choices";
import { HAS_INPUTS, type OnPick } from "./plotly";

interface Trace {
  meta?: string;
  xaxis: string;
  x: number[];
  y: number[];
  customdata: number[][];
}

interface Figure {
  data: Trace[];
  layout: Record<string, { title: { text: string } }>;
}

/** The keyboard's way to the points of a front, which a mouse can click in its figure. */
export function PointChoice({ figure, onPick }: { figure: Schemas["FigureOut"]; onPick: OnPick }) {
  const points = useMemo(() => pointsOf(JSON.parse(figure.plotly)), [figure.plotly]);
  const [wanted, setWanted] = useState(0);
  const position = Math.min(wanted, points.length - 1);
  const point = points[position];
  if (!point) return null;
  return (
    <div class="row point-choice">
      <Select
        label="Point of the front"
        value={String(position)}
        options={points.map(({ label }, at) => ({ value: String(at), label }))}
        onChange={(value) => setWanted(Number(value))}
      />
      <Button onClick={() => onPick(point.inputs)}>Show its settings</Button>
    </div>
  );
}

/** Each point, named by its objectives. All panels have the first on y, and each has another on x. */
function pointsOf({ data, layout }: Figure): { label: string; inputs: number[] }[] {
  const traces = data.filter((trace) => trace.meta === HAS_INPUTS);
  // A panel's first such trace has all the points. Later ones mark some of them again.
  const panels = traces.filter((trace) => trace === traces.find((other) => other.xaxis === trace.xaxis));
  const [first] = panels;
  if (!first) return [];

  const titleOf = (axis: string) => plainText(layout[axis]?.title.text ?? "");
  const objectives = [
    { title: titleOf("yaxis"), values: first.y },
    ...panels.map(({ xaxis, x }) => ({ title: titleOf(xaxis.replace("x", "xaxis")), values: x })),
  ];
  return first.customdata.map((inputs, at) => ({
    label: objectives.map(({ title, values }) => `${title} ${shown(values[at], 5)}`).join(", "),
    inputs,
  }));
}

/** Plotly's titles are escaped as HTML. */
function plainText(title: string): string {
  return new DOMParser().parseFromString(title, "text/html").body.textContent ?? "";
}
