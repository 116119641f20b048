import { useEffect, useRef } from "preact/hooks";
import type { Schemas } from "../api/client";
import { useIsDark, useIsInView, useSize } from "../components/observing";
import { drawFigure, HAS_INPUTS, type OnPick } from "./plotly";

interface Props {
  figure: Schemas["FigureOut"];
  onPick?: OnPick;
}

/** One of the report's figures. It is drawn when it comes into view, so that a long page opens at once. */
export function Plot({ figure, onPick }: Props) {
  const holder = useRef<HTMLDivElement>(null);
  const isDark = useIsDark();
  const isInView = useIsInView(holder);
  const { width } = useSize(holder);
  const latestOnPick = useRef(onPick);
  latestOnPick.current = onPick;
  const drawn = useRef<{ text: string; isDark: boolean; width: number } | null>(null);

  useEffect(() => {
    const element = holder.current;
    if (!element || !isInView || width === 0) return;
    const before = drawn.current;
    drawn.current = { text: figure.plotly, isDark, width };
    if (before?.text === figure.plotly && before.isDark === isDark) {
      if (before.width !== width) window.Plotly?.Plots.resize(element);
      return;
    }
    void drawFigure(element, figure.plotly, isDark).then((plot) => {
      plot?.removeAllListeners("plotly_click");
      plot?.on("plotly_click", ({ points: [point] }) => {
        if (point?.data.meta === HAS_INPUTS) latestOnPick.current?.(point.customdata);
      });
    });
  }, [figure.plotly, isDark, isInView, width]);

  // A browser has only a few 3D canvases, so a figure that leaves the page must give its own back.
  useEffect(() => {
    const element = holder.current;
    return () => {
      if (element) window.Plotly?.purge(element);
    };
  }, []);

  return <div ref={holder} class="figure" style={{ height: `${figure.height}px` }} />;
}
