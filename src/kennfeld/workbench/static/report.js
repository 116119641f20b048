// The report's own blocks and figures, in the page's colours.
import { button, card, empty, h } from "./dom.js";
import { announce, get, open } from "./server.js";

const dark = matchMedia("(prefers-color-scheme: dark)");
const DARK = { "#DCE2E9": "#2d3846", "#1C2733": "#e3e9f0", "#E7ECF2": "#28323e", "#B9C3CE": "#556374", "#0072B2": "#56B4E9", "#EEF2F6": "#232d39" };

function draw(element) {
  let text = element.figure;
  if (dark.matches) text = text.replace(/#[0-9A-F]{6}/g, (colour) => DARK[colour] ?? colour);
  const { data, layout } = JSON.parse(text);
  Object.assign(layout, { paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)" });
  const isNew = !element.on;
  Plotly.newPlot(element, data, layout, { responsive: true, displaylogo: false, showSendToCloud: false });
  // A trace says in `meta` what its points stand for: rows of the data, or settings.
  element.on("plotly_click", ({ points: [point] }) => point.data.meta && announce(point.data.meta, point.customdata));
  if (isNew) drawn.add(element);
}

const drawn = new Set();
const observer = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    observer.unobserve(target);
    draw(target);
  }
}, { rootMargin: "200px" });
dark.onchange = () => drawn.forEach(draw);

// Frees the figures that have left the page; a browser has few 3D canvases.
export function tidy() {
  for (const element of [...drawn].filter((figure) => !figure.isConnected)) {
    Plotly.purge(element);
    drawn.delete(element);
    observer.observe(element);
  }
}

// `html` comes from the report's template, which has escaped all text in it.
export function blocks(html) {
  const holder = h("div");
  holder.innerHTML = html;
  for (const element of holder.querySelectorAll(".figure")) {
    element.figure = element.firstElementChild.textContent;
    element.replaceChildren();
    observer.observe(element);
  }
  for (const group of holder.querySelectorAll(".tabs")) {
    const [list, ...panels] = group.children;
    [...list.children].forEach((tab, chosen, tabs) => {
      tab.onclick = () => tabs.forEach((other, at) => {
        other.setAttribute("aria-selected", at === chosen);
        panels[at].hidden = at !== chosen;
      });
    });
  }
  return holder;
}

let kept = { run: null, sections: [] };

// The last run's sections whose key passes `wanted`.
export async function sections(wanted) {
  const { run } = open.state;
  if (run && kept.run !== run) kept = { run, sections: await get("sections") };
  return (run ? kept.sections : [])
    .filter(({ key }) => wanted(key))
    .map((section) => (section.element ??= card(section.title, blocks(section.html))));
}

export function runFirst(text) {
  if (open.state.problem) return empty("The study has a mistake", open.state.problem);
  return empty("Nothing to show yet", text, button("Run the study", () => announce("run"), { class: "primary" }));
}

export async function sectionsOr(keys, text) {
  const found = await sections((key) => keys.includes(key));
  return h("div", null, found.length ? found : runFirst(text));
}
