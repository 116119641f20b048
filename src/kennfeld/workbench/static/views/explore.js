// The intersection plots. They are plain SVG, so that a drag redraws all of them at once.
import { card, empty, h, header, labelled, shown } from "../dom.js";
import { choice, number } from "../fields.js";
import { blocks, runFirst, tidy } from "../report.js";
import { Refusal, announce, get, open, post } from "../server.js";

const SIDE = 1000; // of each plot's own coordinates

function ticks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power;
  const all = Array.from({ length: count + 1 }, (_, at) => (Math.ceil(low / step) + at) * step);
  return all.filter((value) => value > low + 0.06 * (high - low) && value < high - 0.06 * (high - low));
}

function scale(low, high, padding) {
  const room = padding * (high - low) + (high > low ? 0 : 1);
  return { low: low - room, high: high + room, share(value) { return (value - this.low) / (this.high - this.low); } };
}

// What a response's plots must hold: its curves, and the limits that are near them.
function extent(found, row, limits) {
  const seen = [...found.curves[row][1].flat(), ...found.here[row]].filter((value) => value !== null);
  const [low, high] = [Math.min(...seen), Math.max(...seen)];
  const near = limits.filter((level) => level > 2 * low - high && level < 2 * high - low);
  return [Math.min(low, ...near), Math.max(high, ...near)];
}

// One response along one input. Returns its element, and the function that redraws it.
function plot(across, up, limits) {
  const x = (value) => (SIDE * across.share(value)).toFixed(1);
  const y = (value) => Math.max(-9 * SIDE, Math.min(9 * SIDE, SIDE * (1 - up.share(value)))).toFixed(1);
  const path = (name, d) => h(`path.${name}`, { d });
  const level = (value) => `M0 ${y(value)}H${SIDE}`;
  const lines = [...ticks(up.low, up.high, 7).map(level), ...ticks(across.low, across.high, 6).map((value) => `M${x(value)} 0V${SIDE}`)];
  const [veil, band, curve, cursor, dot] = ["veil", "band", "curve", "cursor", "dot"].map((name) => path(name));
  const near = h("g.near");
  const svg = h("svg", { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none" },
    path("lines", lines.join("")), veil, band, path("limit", limits.map(level).join("")), near, curve, cursor, dot);
  function redraw([low, middle, high], at, value, unmeasured, nearby, measured) {
    const points = (values) => values.map((item, k) => `${((SIDE * k) / (values.length - 1)).toFixed(1)} ${y(item)}`);
    band.setAttribute("d", `M${[...points(low), ...points(high).reverse()].join("L")}Z`);
    curve.setAttribute("d", `M${points(middle).join("L")}`);
    veil.setAttribute("d", unmeasured.map(([from, to]) => `M${x(from)} 0H${x(to)}V${SIDE}H${x(from)}Z`).join(""));
    cursor.setAttribute("d", `M${x(at)} 0V${SIDE}`);
    dot.setAttribute("d", `M${x(at)} ${y(value)}h0`);
    near.replaceChildren(...nearby.x.flatMap((place, k) => (measured[k] === null ? [] : h("path", { d: `M${x(place)} ${y(measured[k])}h0`, "stroke-opacity": 0.15 + 0.85 * nearby.nearness[k] }))));
  }
  return { element: h("div.plot", null, svg), redraw };
}

function setting(input, across, move, settled) {
  const step = 10 ** Math.floor(Math.log10((across.high - across.low) / 150));
  const round = (value) => Math.min(input.high, Math.max(input.low, Number(shown(Math.round(value / step) * step, 12))));
  const slider = h("input", { type: "range", id: `slider-${input.name}`, min: input.low, max: input.high, step: "any", "aria-label": `${input.name} slider`, onchange: settled });
  const box = h("input", { id: `value-${input.name}`, "aria-label": input.name, inputmode: "decimal" });
  slider.oninput = () => move(round(Number(slider.value)));
  box.onchange = async () => {
    move(number(box.value));
    settled();
  };
  const marks = ticks(across.low, across.high, 6).map((value) => h("span.tick", { style: `left:${100 * across.share(value)}%` }, shown(value)));
  return {
    element: h("div.setting", null, h("div.ticks", null, marks), slider, labelled(header(input), box)),
    show(value) { slider.value = box.value = shown(value, 6); },
    follow({ clientX }, element) {
      const { left, width } = element.getBoundingClientRect();
      move(round(across.low + ((clientX - left) / width) * (across.high - across.low)));
    },
  };
}

let chosen = {};
function contours({ inputs, outputs }) {
  const names = inputs.map(({ name }) => name);
  const isKnown = names.includes(chosen.x) && names.includes(chosen.y) && outputs.some(({ name }) => name === chosen.output);
  if (!isKnown) chosen = { x: names[0], y: names[1], output: outputs[0].name };
  const holder = h("div", { style: "min-height:416px" });
  let isSeen = false;
  async function redraw() {
    if (!isSeen) return;
    holder.replaceChildren(blocks((await post("contour", { at: open.at, ...chosen })).html));
    tidy();
  }
  const pick = (key, text, options) => h("label", null, text, choice(`contour ${key}`, chosen[key], options, (name) => {
    const other = { x: "y", y: "x" }[key];
    if (other && chosen[other] === name) document.getElementById(`field-contour ${other}`).value = chosen[other] = chosen[key];
    chosen[key] = name;
    return redraw();
  }));
  new IntersectionObserver(([entry]) => (isSeen = entry.isIntersecting) && redraw()).observe(holder);
  const controls = h("div.row", null, h("h2", null, "Contours"), pick("output", "of", outputs.map(({ name }) => name)), pick("x", "over", names), pick("y", "and", names), h("span.key.veil", null, "Pale: not measured"));
  return { element: names.length > 1 && card(null, controls, holder), redraw };
}

function grid(frame, first, badge, contour) {
  // The scales hold still during a drag, and follow once it ends.
  let drawing = Promise.resolve();
  let last = first;
  async function settled() {
    await drawing;
    const fits = ({ up }, row) => {
      const [low, high] = extent(last, row, frame.outputs[row].limits).map((end) => up.share(end));
      return low >= 0 && high <= 1 && (high - low > 0.5 || high === low);
    };
    return rows.every(fits) ? contour() : announce("study");
  }
  const acrosses = frame.inputs.map(({ low, high }) => scale(low, high, 0));
  const settings = frame.inputs.map((input, column) => setting(input, acrosses[column], (value) => move(column, value), settled));
  const rows = frame.outputs.map((output, row) => {
    const up = scale(...extent(first, row, output.limits), 0.14);
    const [value, interval] = [h("strong"), h("small")];
    const marks = ticks(up.low, up.high, 7).map((tick) => h("span.tick", { style: `top:${100 * (1 - up.share(tick))}%` }, shown(tick, 4)));
    const plots = acrosses.map((across) => plot(across, up, output.limits));
    plots.forEach(({ element }, column) => {
      element.onpointerdown = (event) => {
        element.setPointerCapture(event.pointerId);
        settings[column].follow(event, element);
      };
      element.onpointermove = (event) => element.hasPointerCapture(event.pointerId) && settings[column].follow(event, element);
      element.onpointerup = settled;
    });
    return { side: h("div.response", null, header(output), value, interval, marks), value, interval, plots, up };
  });
  const height = `clamp(84px, calc((100vh - 225px) / ${rows.length} - 5px), 330px)`;
  const element = h("div.explore", { style: `grid-template-columns:185px repeat(${settings.length},minmax(0,1fr));grid-template-rows:repeat(${rows.length},${height}) auto` },
    rows.map(({ side, plots }) => [side, plots.map((each) => each.element)]), h("div"), settings.map((each) => each.element));

  function show(found, at) {
    last = found;
    rows.forEach(({ value, interval, plots }, row) => {
      const [low, middle, high] = found.here[row];
      value.textContent = shown(middle, 4);
      interval.textContent = `${shown(low, 4)} to ${shown(high, 4)}`;
      plots.forEach((each, column) => each.redraw(found.curves[row].map((curves) => curves[column]), at[column], middle, found.unmeasured[column], found.nearby[column], found.nearby[column].y[row]));
    });
    badge.textContent = found.inside ? "Inside the measured region" : "Outside the measured region";
    badge.classList.toggle("bad", !found.inside);
    element.dispatchEvent(new Event("drawn"));
  }
  // One request at a time; a drag meanwhile is answered by the next.
  let asked = open.at;
  async function redraw() {
    if (asked !== open.at) show(await post("explore", { at: (asked = open.at) }), asked);
  }
  function move(column, value) {
    open.at = open.at.with(column, value);
    sessionStorage.setItem(open.name, JSON.stringify(open.at));
    settings[column].show(value);
    drawing = drawing.catch(() => {}).then(redraw);
  }
  show(first, open.at);
  settings.forEach((each, column) => each.show(open.at[column]));
  return element;
}

export default async function explore() {
  if (!open.state.files.includes("model.kfm")) return runFirst("Once a model is fitted, drag its inputs here and watch every response.");
  let frame;
  try {
    frame = await get("explore");
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return empty("Nothing to explore", error.message);
  }
  open.at ??= JSON.parse(sessionStorage.getItem(open.name));
  if (open.at?.length !== frame.inputs.length) open.at = frame.inputs.map(({ start }) => start);
  const badge = h("span.badge");
  const below = contours(frame);
  const plots = grid(frame, await post("explore", { at: open.at }), badge, below.redraw);
  const keys = { band: "Prediction, 90% interval", near: "Nearby rows, by their leave-one-out errors", limit: "Limit", veil: "Not measured" };
  const legend = h("div.row", { style: "margin-top:0" }, h("h2", null, "Drag in any plot"), Object.entries(keys).map(([name, text]) => h(`span.key.${name}`, null, text)), badge);
  return h("div", null, card(null, legend, plots), below.element);
}
