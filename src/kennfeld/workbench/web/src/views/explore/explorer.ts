/** The state of the intersection plots: the point, the curves through it, and their scales. */
import { batch, signal } from "@preact/signals";
import type { Schemas } from "../../api/client";
import type { Range } from "../../components/scale";
import type { Point } from "./point";
import { extentOf, scaleFor } from "./scales";

export type Frame = Schemas["Frame"];
type Intersections = Schemas["Intersections"];

/** The curves, and the point that they were computed for. The two are only ever shown together. */
interface Shown {
  point: Point;
  found: Intersections;
}

export function createExplorer(frame: Frame, first: Shown, load: (point: Point) => Promise<Intersections>) {
  const point = signal(first.point);
  const shown = signal(first);
  /** The point at which the last drag ended. */
  const settled = signal(first.point);
  const scales = signal(scalesFor(frame, first.found, []));
  let loading: Promise<void> | null = null;

  /** One request at a time. However far a drag has gone meanwhile, the next request catches up with it. */
  async function catchUp(): Promise<void> {
    try {
      while (shown.peek().point !== point.peek()) {
        const asked = point.peek();
        shown.value = { point: asked, found: await load(asked) };
      }
    } catch (error) {
      point.value = shown.peek().point;
      throw error;
    } finally {
      loading = null;
    }
  }

  async function move(name: string, value: number): Promise<void> {
    if (point.peek()[name] === value) return;
    point.value = { ...point.peek(), [name]: value };
    loading ??= catchUp();
    await loading;
  }

  /** The scales hold still during a drag, and follow once it ends. */
  async function settle(): Promise<void> {
    await loading;
    batch(() => {
      scales.value = scalesFor(frame, shown.peek().found, scales.peek());
      settled.value = shown.peek().point;
    });
  }

  return { frame, point, shown, settled, scales, move, settle };
}

export type Explorer = ReturnType<typeof createExplorer>;

function scalesFor(frame: Frame, found: Intersections, current: Range[]): Range[] {
  return frame.responses.map((response, row) => {
    const medians = found.curves[row]?.[1]?.flat() ?? [];
    const extent = extentOf([...medians, ...(found.here[row] ?? [])], response.limits);
    return scaleFor(extent, current[row]);
  });
}
