/** One intersection plot, drawn on a canvas. A drag redraws dozens of them in each frame. */
import { type Range, shareOf } from "../../components/scale";
import { innerTicksOf } from "./scales";

export const X_TICKS = 5;
export const Y_TICKS = 5;

type Values = (number | null)[];

/** One response along one input. The curves are sampled evenly over `across`. */
export interface Section {
  across: Range;
  up: Range;
  low: Values;
  median: Values;
  high: Values;
  limits: number[];
  unmeasured: number[][];
  nearby: { x: number[]; y: Values; nearness: number[] };
  point: { x: number; y: number | null };
}

export interface Palette {
  grid: string;
  veil: string;
  band: string;
  curve: string;
  limit: string;
  ink: string;
}

/** The page's colours, as they are at this element. */
export function paletteOf(element: Element): Palette {
  const style = getComputedStyle(element);
  const colour = (name: string) => style.getPropertyValue(`--${name}`);
  return {
    grid: colour("grid"),
    veil: colour("veil"),
    band: colour("band"),
    curve: colour("accent"),
    limit: colour("warm"),
    ink: colour("ink"),
  };
}

/** Draw on a context whose unit is a CSS pixel. */
export function drawSection(
  context: CanvasRenderingContext2D,
  size: { width: number; height: number },
  section: Section,
  palette: Palette,
): void {
  const { width, height } = size;
  const x = (value: number) => width * shareOf(value, section.across);
  // A band can reach very far where nothing was measured, and canvases draw huge coordinates badly.
  const y = (value: number) => height * Math.max(-9, Math.min(9, 1 - shareOf(value, section.up)));

  function pointsOf(values: Values): [number, number][] {
    const spacing = width / (values.length - 1);
    return values.flatMap((value, index) => (value === null ? [] : [[index * spacing, y(value)]]));
  }
  function trace(points: [number, number][]) {
    context.beginPath();
    for (const point of points) context.lineTo(...point);
  }
  function dot(across: number, up: number, radius: number) {
    context.beginPath();
    context.arc(x(across), y(up), radius, 0, 2 * Math.PI);
    context.fill();
  }

  context.clearRect(0, 0, width, height);
  context.fillStyle = palette.grid;
  for (const tick of innerTicksOf(section.up, Y_TICKS)) context.fillRect(0, Math.round(y(tick)), width, 1);
  for (const tick of innerTicksOf(section.across, X_TICKS))
    context.fillRect(Math.round(x(tick)), 0, 1, height);

  context.fillStyle = palette.veil;
  for (const [from = 0, to = 0] of section.unmeasured) context.fillRect(x(from), 0, x(to) - x(from), height);

  context.fillStyle = palette.band;
  trace([...pointsOf(section.low), ...pointsOf(section.high).reverse()]);
  context.fill();

  context.strokeStyle = palette.limit;
  context.lineWidth = 2;
  context.setLineDash([6, 4]);
  for (const limit of section.limits) {
    trace([
      [0, Math.round(y(limit))],
      [width, Math.round(y(limit))],
    ]);
    context.stroke();
  }
  context.setLineDash([]);

  context.fillStyle = palette.ink;
  section.nearby.y.forEach((measured, index) => {
    context.globalAlpha = 0.15 + 0.7 * (section.nearby.nearness[index] ?? 0);
    if (measured !== null) dot(section.nearby.x[index] ?? 0, measured, 2.5);
  });
  context.globalAlpha = 1;

  context.strokeStyle = palette.curve;
  trace(pointsOf(section.median));
  context.stroke();

  context.fillRect(Math.round(x(section.point.x)), 0, 1, height);
  context.fillStyle = palette.curve;
  if (section.point.y !== null) dot(section.point.x, section.point.y, 4.5);
}
