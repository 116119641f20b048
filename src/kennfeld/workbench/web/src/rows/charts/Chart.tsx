/**
 * A pair of axes on a canvas, on which the pointer picks and drags.
 *
 * Plots of rows are drawn here and not by Plotly, so that each can show all of 100,000 rows and redraw at
 * once when the selection changes. What a pointer can do in one, a table or a field beside it does by keyboard.
 */

import { useCallback, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useIsDark, useSize } from "../../components/observing";
import { type Axes, type Range, Scale } from "../../components/scale";
import { type Box, type Pixel, rangeBetween } from "./geometry";
import { Painter } from "./Painter";
import "./charts.css";

export const LEFT_MARGIN = 48;
const BOTTOM_MARGIN = 18;
/** A pointer that moves less than this between press and release has clicked. */
const MIN_DRAG = 4;

export interface Sides {
  readonly bottom: boolean;
  readonly left: boolean;
}

interface Props {
  /** What it shows, for those who cannot see it. */
  label: string;
  x: Range;
  y: Range;
  /** The sides that show the ticks' values. Default: both. */
  sides?: Sides | undefined;
  /** Called again whenever it is another function, so it should be memoised. */
  paint: (painter: Painter) => void;
  /** Likewise, on a canvas above that one, so that a new selection does not paint all rows again. */
  paintSelection: (painter: Painter) => void;
  /** Does a drag choose only a range of x? */
  dragsAlongX?: boolean;
  onDrag: (box: Box, extend: boolean) => void;
  onPick: (pixel: Pixel, axes: Axes, extend: boolean) => void;
  /** What lies under the pointer, or nothing. */
  describe: (pixel: Pixel, axes: Axes) => string;
}

export function Chart({
  label,
  x,
  y,
  sides,
  paint,
  paintSelection,
  dragsAlongX = false,
  onDrag,
  onPick,
  describe,
}: Props) {
  const holder = useRef<HTMLDivElement>(null);
  const { width, height } = useSize(holder);
  const [press, setPress] = useState<Pixel | null>(null);
  const [pointer, setPointer] = useState<Pixel | null>(null);
  const { bottom = true, left = true } = sides ?? {};

  const axes = useMemo(
    () => ({
      x: new Scale({ low: x.low, high: x.high }, left ? LEFT_MARGIN : 0, width),
      y: new Scale({ low: y.low, high: y.high }, height - (bottom ? BOTTOM_MARGIN : 0), 0),
    }),
    [x.low, x.high, y.low, y.high, width, height, bottom, left],
  );

  const paintWithFrame = useCallback(
    (painter: Painter) => {
      painter.frame({ bottom, left });
      paint(painter);
    },
    [paint, bottom, left],
  );

  const pixelOf = (event: PointerEvent): Pixel => {
    const corner = holder.current?.getBoundingClientRect() ?? { left: 0, top: 0 };
    return { x: event.clientX - corner.left, y: event.clientY - corner.top };
  };

  const onPointerDown = (event: PointerEvent) => {
    if (event.button === 0) {
      holder.current?.setPointerCapture(event.pointerId);
      setPress(pixelOf(event));
    }
  };

  const onPointerUp = (event: PointerEvent) => {
    if (!press) {
      return;
    }
    setPress(null);
    const release = pixelOf(event);
    const extend = event.shiftKey || event.ctrlKey || event.metaKey;
    if (isDrag(press, release)) {
      onDrag(
        { x: rangeBetween(axes.x, press.x, release.x), y: rangeBetween(axes.y, press.y, release.y) },
        extend,
      );
    } else {
      onPick(release, axes, extend);
    }
  };

  const hint = pointer && !press ? describe(pointer, axes) : "";
  return (
    <div
      ref={holder}
      class="chart"
      role="img"
      aria-label={label}
      onPointerDown={onPointerDown}
      onPointerMove={(event) => setPointer(pixelOf(event))}
      onPointerUp={onPointerUp}
      onPointerCancel={() => setPress(null)}
      onPointerLeave={() => setPointer(null)}
    >
      <Layer {...{ width, height, axes }} paint={paintWithFrame} />
      <Layer {...{ width, height, axes }} paint={paintSelection} />
      {press && pointer && isDrag(press, pointer) && (
        <div class="chart-drag" style={dragStyle(press, pointer, dragsAlongX ? axes.y.start : null)} />
      )}
      {pointer && hint && (
        <div class="chart-hint" style={hintStyle(pointer, holder.current)}>
          {hint}
        </div>
      )}
    </div>
  );
}

interface LayerProps {
  width: number;
  height: number;
  axes: Axes;
  paint: (painter: Painter) => void;
}

function Layer({ width, height, axes, paint }: LayerProps) {
  const canvas = useRef<HTMLCanvasElement>(null);
  // The painter reads its colours from the page, so it paints again when they change.
  const isDark = useIsDark();
  useLayoutEffect(() => {
    const context = canvas.current?.getContext("2d");
    if (!context || axes.x.end <= axes.x.start || axes.y.start <= axes.y.end) {
      return;
    }
    // Setting the size also clears the canvas and its clipping.
    context.canvas.width = Math.round(width * devicePixelRatio);
    context.canvas.height = Math.round(height * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    paint(new Painter(context, axes));
  }, [axes, paint, isDark, width, height]);
  return <canvas ref={canvas} />;
}

function isDrag(from: Pixel, to: Pixel): boolean {
  return Math.hypot(to.x - from.x, to.y - from.y) >= MIN_DRAG;
}

function dragStyle(from: Pixel, to: Pixel, fullHeight: number | null) {
  return {
    left: `${Math.min(from.x, to.x)}px`,
    width: `${Math.abs(to.x - from.x)}px`,
    top: `${fullHeight === null ? Math.min(from.y, to.y) : 0}px`,
    height: `${fullHeight ?? Math.abs(to.y - from.y)}px`,
  };
}

/** Beside the pointer, on the side that has room. It is placed in the window, so no scrolled area cuts it. */
function hintStyle(pointer: Pixel, holder: HTMLElement | null) {
  const corner = holder?.getBoundingClientRect() ?? { left: 0, top: 0 };
  const across = corner.left + pointer.x;
  const top = `${corner.top + pointer.y + 14}px`;
  if (across > innerWidth * 0.7) {
    return { top, right: `${innerWidth - across + 8}px` };
  }
  return { top, left: `${across + 14}px` };
}
