/** Plotly, which the server takes from the Python package. It is large, so it is loaded on first use. */

/** The `meta` of a trace whose `customdata` are the inputs of each point, in the order of the model's. */
export const HAS_INPUTS = "settings";

/** Gets the inputs of a point that the user has picked. */
export type OnPick = (inputs: number[]) => void;

interface PlotElement extends HTMLElement {
  on(event: "plotly_click", listener: (event: ClickEvent) => void): void;
  removeAllListeners(event: "plotly_click"): void;
}

interface ClickEvent {
  points: { customdata: number[]; data: { meta?: string } }[];
}

interface Plotly {
  react(element: HTMLElement, data: unknown, layout: unknown, config: unknown): Promise<PlotElement>;
  purge(element: HTMLElement): void;
  Plots: { resize(element: HTMLElement): void };
}

declare global {
  interface Window {
    Plotly?: Plotly;
  }
}

const SCRIPT_ID = "plotly";
// The button that `showSendToCloud` adds would upload the data.
const CONFIG = { displaylogo: false, showSendToCloud: false };

/** The report's colours that need another one on a dark page. */
const DARK_COLOURS: Record<string, string> = {
  "#DCE2E9": "#2d3846",
  "#1C2733": "#e3e9f0",
  "#E7ECF2": "#28323e",
  "#B9C3CE": "#556374",
  "#0072B2": "#56B4E9",
  "#EEF2F6": "#232d39",
};

function loadPlotly(): Promise<Plotly> {
  return new Promise((resolve) => {
    if (window.Plotly) return resolve(window.Plotly);
    const script =
      document.getElementById(SCRIPT_ID) ??
      document.head.appendChild(
        Object.assign(document.createElement("script"), { id: SCRIPT_ID, src: "/static/plotly.js" }),
      );
    script.addEventListener("load", () => window.Plotly && resolve(window.Plotly));
  });
}

/** A figure's data and layout from its JSON text, in the page's colours. */
export function parseFigure(text: string, isDark: boolean): { data: unknown; layout: object } {
  const recoloured = isDark ? text.replace(/"(#[0-9A-F]{6})"/g, darkened) : text;
  const { data, layout } = JSON.parse(recoloured);
  const clear = "rgba(0,0,0,0)";
  return { data, layout: { ...layout, paper_bgcolor: clear, plot_bgcolor: clear } };
}

function darkened(_quoted: string, colour: string): string {
  return `"${DARK_COLOURS[colour] ?? colour}"`;
}

/** Draw a figure, or bring an earlier one up to date. An element that has left the page is passed over. */
export async function drawFigure(element: HTMLElement, text: string, isDark: boolean) {
  const plotly = await loadPlotly();
  if (!element.isConnected) return null;
  const { data, layout } = parseFigure(text, isDark);
  return plotly.react(element, data, layout, CONFIG);
}
