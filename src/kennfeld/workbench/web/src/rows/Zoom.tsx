/** Moving through time in a log or a trip. */

import { useMemo, useState } from "preact/hooks";
import { type Range, rangeOf } from "../components/scale";
import { viewAbout } from "./times";

const ZOOM_FACTOR = 3;
/** No view is shorter than about so many rows. */
const MIN_ROWS_IN_VIEW = 8;

interface Zoom {
  readonly view: Range;
  readonly whole: Range;
  readonly show: (centre: number, length: number) => void;
}

export function useZoom(seconds: Float64Array): Zoom {
  const whole = useMemo(() => rangeOf([seconds], 0), [seconds]);
  const [wanted, setWanted] = useState<{ centre: number; length: number } | null>(null);
  const view = useMemo(
    () => (wanted ? viewAbout(wanted.centre, wanted.length, whole) : whole),
    [wanted, whole],
  );
  const minLength = (MIN_ROWS_IN_VIEW * (whole.high - whole.low)) / seconds.length;
  return {
    view,
    whole,
    show: (centre, length) => setWanted({ centre, length: Math.max(length, minLength) }),
  };
}

/** Zooming in goes to the selection, if there is one. */
export function ZoomButtons({ zoom, selected }: { zoom: Zoom; selected: readonly Range[] }) {
  const { view, whole, show } = zoom;
  const centre = (view.low + view.high) / 2;
  const length = view.high - view.low;

  const zoomIn = () => {
    const low = selected[0]?.low;
    const high = selected.at(-1)?.high;
    if (low === undefined || high === undefined) {
      show(centre, length / ZOOM_FACTOR);
    } else {
      show((low + high) / 2, length / ZOOM_FACTOR);
    }
  };
  // aria-disabled keeps the focus on a button that has just reached the end.
  return (
    <div class="row">
      <button type="button" onClick={zoomIn}>
        Zoom in
      </button>
      <button
        type="button"
        aria-disabled={view === whole}
        onClick={() => show(centre, length * ZOOM_FACTOR * 1.001)}
      >
        Zoom out
      </button>
      <button
        type="button"
        aria-disabled={view.low <= whole.low}
        onClick={() => show(centre - length / 2, length)}
      >
        Earlier
      </button>
      <button
        type="button"
        aria-disabled={view.high >= whole.high}
        onClick={() => show(centre + length / 2, length)}
      >
        Later
      </button>
    </div>
  );
}
