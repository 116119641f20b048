/** Draws on a chart's canvas, in the colours that the page's style gives it. */

import { shown } from "../../components/numbers";
import { type Axes, type Range, ticksOf } from "../../components/scale";
import { distinctPixels, type Points, traceLines } from "./geometry";

/** Each is the custom property `--chart-<name>` in charts.css. */
type Colour = "point" | "selected" | "warning" | "unused" | "model" | "grid" | "text" | "shade" | "excluded";

export type Shape = "dot" | "cross" | "diamond";

const PIXELS_PER_X_TICK = 75;
const PIXELS_PER_Y_TICK = 38;
/** From this many points on, markers are small squares, which are much faster to draw than circles. */
const MANY_POINTS = 3000;

export class Painter {
  private readonly style: CSSStyleDeclaration;

  constructor(
    private readonly context: CanvasRenderingContext2D,
    readonly axes: Axes,
  ) {
    this.style = getComputedStyle(context.canvas);
    context.font = `11px ${this.style.fontFamily}`;
  }

  /** The frame and the grid, with the ticks' values on the sides that have them. Later marks stay within. */
  frame(sides: { bottom: boolean; left: boolean }): void {
    const { context } = this;
    const { x, y } = this.axes;
    const width = x.end - x.start;
    const height = y.start - y.end;
    context.strokeStyle = this.colour("grid");
    context.fillStyle = this.colour("text");
    context.lineWidth = 1;
    context.beginPath();
    context.rect(x.start + 0.5, y.end + 0.5, width - 1, height - 1);

    context.textAlign = "center";
    context.textBaseline = "top";
    for (const tick of ticksOf(x.range, width / PIXELS_PER_X_TICK)) {
      const across = Math.round(x.pixel(tick)) + 0.5;
      context.moveTo(across, y.start);
      context.lineTo(across, y.end);
      if (sides.bottom) {
        // A value at the edge moves inwards, since half a number would be misread.
        const text = tickText(tick);
        const half = context.measureText(text).width / 2;
        context.fillText(text, Math.min(Math.max(across, half), x.end - half), y.start + 4);
      }
    }

    context.textAlign = "right";
    context.textBaseline = "middle";
    for (const tick of ticksOf(y.range, height / PIXELS_PER_Y_TICK)) {
      const down = Math.round(y.pixel(tick)) + 0.5;
      context.moveTo(x.start, down);
      context.lineTo(x.end, down);
      if (sides.left) {
        context.fillText(tickText(tick), x.start - 4, Math.min(Math.max(down, 6), y.start - 4), x.start - 4);
      }
    }
    context.stroke();

    context.beginPath();
    context.rect(x.start, y.end, width, height);
    context.clip();
  }

  /** A marker for each point, or for those that `only` flags. */
  markers(
    points: Points,
    colour: Colour,
    options: { only?: ArrayLike<number>; shape?: Shape; radius?: number } = {},
  ) {
    const { context } = this;
    const { only, shape = "dot", radius = 2.5 } = options;
    const isDense = points.x.length > MANY_POINTS && shape === "dot";
    context.fillStyle = this.colour(colour);
    context.strokeStyle = this.colour(colour);
    context.lineWidth = 1.8;
    for (const { x, y } of distinctPixels(points, this.axes, isDense ? 2 : 1, only)) {
      if (isDense) {
        context.fillRect(x - 0.75 * radius, y - 0.75 * radius, 1.5 * radius, 1.5 * radius);
        continue;
      }
      context.beginPath();
      if (shape === "cross") {
        context.moveTo(x - radius, y - radius);
        context.lineTo(x + radius, y + radius);
        context.moveTo(x - radius, y + radius);
        context.lineTo(x + radius, y - radius);
        context.stroke();
      } else if (shape === "diamond") {
        context.moveTo(x - radius, y);
        context.lineTo(x, y - radius);
        context.lineTo(x + radius, y);
        context.lineTo(x, y + radius);
        context.fill();
      } else {
        context.arc(x, y, radius, 0, 2 * Math.PI);
        context.fill();
      }
    }
  }

  /** A line through points whose x ascends, or through those that `only` flags. */
  trace(points: Points, colour: Colour, options: { only?: ArrayLike<number>; width?: number } = {}): void {
    const { context } = this;
    context.strokeStyle = this.colour(colour);
    context.lineWidth = options.width ?? 1.2;
    context.lineJoin = "bevel";
    context.beginPath();
    for (const line of traceLines(points, this.axes, options.only)) {
      const [start] = line;
      if (start) {
        context.moveTo(start.x - 1, start.y); // so that a line of one row has a length
        for (const { x, y } of line) {
          context.lineTo(x, y);
        }
      }
    }
    context.stroke();
  }

  /** A dashed straight line between two places. */
  guide(from: [number, number], to: [number, number], colour: Colour = "text"): void {
    const { context } = this;
    const { x, y } = this.axes;
    context.strokeStyle = this.colour(colour);
    context.lineWidth = 1;
    context.setLineDash([4, 4]);
    context.beginPath();
    context.moveTo(x.pixel(from[0]), y.pixel(from[1]));
    context.lineTo(x.pixel(to[0]), y.pixel(to[1]));
    context.stroke();
    context.setLineDash([]);
  }

  /** A dashed vertical line with a caption at its foot. `level` raises the caption clear of others. */
  mark(value: number, caption: string, level: number): void {
    const { context } = this;
    const { x, y } = this.axes;
    this.guide([value, y.range.low], [value, y.range.high], "model");
    const across = x.pixel(value);
    const isOnRightHalf = across > (x.start + x.end) / 2;
    context.fillStyle = this.colour("text");
    context.textAlign = isOnRightHalf ? "right" : "left";
    context.textBaseline = "bottom";
    context.fillText(caption, across + (isOnRightHalf ? -4 : 4), y.start - 4 - 13 * level);
  }

  /** Shades a range of x, over the whole height. */
  band({ low, high }: Range, colour: Colour): void {
    const { x, y } = this.axes;
    const left = Math.max(x.pixel(low), x.start);
    const right = Math.min(x.pixel(high), x.end);
    if (right >= left) {
      this.context.fillStyle = this.colour(colour);
      this.context.fillRect(left, y.end, Math.max(right - left, 2), y.start - y.end);
    }
  }

  private colour(name: Colour): string {
    return this.style.getPropertyValue(`--chart-${name}`);
  }
}

function tickText(tick: number): string {
  return shown(tick, 12);
}
