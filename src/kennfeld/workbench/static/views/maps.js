import { button, card, empty, h, labelled, shown, table } from "../dom.js";
import { NUMBER, NUMBERS, TEXT, choice, field, formulas, input, keyInput, problem, remover, shelved } from "../fields.js";
import { blocks, runFirst, sections } from "../report.js";
import { Refusal, announce, change, get, go, open, upload, valueAt } from "../server.js";
import { cellTable } from "./cells.js";
import { downloads } from "./results.js";

const KEYS = ["calibration", "true_loss"];
const at = (...keys) => ["calibrate", ...keys];
let shownMap = 0;

const axes = () => (Array.isArray(valueAt(at("axes"))) ? valueAt(at("axes")) : Object.keys(valueAt(at("axes"))));
const roleOf = (name) => (axes().includes(name) ? "axes" : valueAt(at("maps", name)) ? "maps" : valueAt(at("fixed", name)) != null ? "fixed" : "");

async function setRole(name, role) {
  const [, , , low, high] = (await get("data")).channels.find(([other]) => other === name);
  const even = Array.from({ length: 8 }, (_, k) => Number(shown(low + ((high - low) * (k + 1)) / 9, 3)));
  const first = { axes: even, maps: {}, fixed: Number(shown((low + high) / 2, 3)) };
  const named = (key) => key === "axes" && Array.isArray(valueAt(at("axes")));
  await change(() => Object.keys(first).map((key) => (named(key)
    ? [at("axes"), [...axes().filter((other) => other !== name), ...(role === key ? [name] : [])]]
    : [at(key, name), { [role]: shelved(at(key, name), valueAt(at(key, name))) ?? first[key] }[key] ?? null])));
}

function inputSettings(name) {
  const role = roleOf(name);
  const part = (key, kind, placeholder) => keyInput(`${name} ${key}`, at("maps", name, key), kind, { placeholder });
  const details = {
    axes: () => (valueAt(at("base")) ? h("p", null, "Breakpoints from the base") : keyInput(`${name} breakpoints`, at("axes", name), NUMBERS)),
    fixed: () => keyInput(`${name} value`, at("fixed", name), NUMBER),
    maps: () => table("form.inputs", ["Label", "From, to", "Step", "Max jump"], [[part("label", TEXT, name), part("range", NUMBERS), part("resolution", NUMBER), part("max_step", NUMBER)]]),
  };
  const roles = { ...(role ? {} : { "": "no role" }), axes: "is an axis", maps: "is a map", fixed: "is fixed" };
  const drop = () => change(() => ["edits", "pinned"].map((key) => [at("maps", name, key), null]));
  const dropper = (valueAt(at("maps", name, "edits")) || valueAt(at("maps", name, "pinned"))) && button("Drop edits and locks", drop);
  return [h("div.row", null, h("strong", null, name), choice(`role of ${name}`, role, roles, (chosen) => setRole(name, chosen)), dropper), details[role]?.()];
}

// A file's name, which an upload fills in.
function fileField(name, key, changes) {
  const take = async ({ target }) => {
    const saved = (await upload(target.files[0])).name.split("/").at(-1);
    await change(() => changes(saved));
  };
  const value = valueAt(at(key));
  return [labelled(name, input(name, value?.file ?? value, TEXT, changes, { placeholder: "none" })), h("input", { type: "file", "aria-label": `Upload: ${name}`, onchange: take })];
}

// A base brings its own breakpoints.
function setBase(file) {
  const own = shelved(at("axes"), Array.isArray(valueAt(at("axes"))) ? null : valueAt(at("axes")));
  return [[at("base"), file], [at("axes"), file ? axes() : own ?? Object.fromEntries(axes().map((name) => [name, [0, 1]]))]];
}

function settings() {
  const sense = valueAt(at("maximize")) ? "maximize" : "minimize";
  const turn = (chosen) => change(() => [[at(chosen), valueAt(at(sense))], [at(sense), null]]);
  const setCycle = (file) => [[file && valueAt(at("cycle", "file")) ? at("cycle", "file") : at("cycle"), file]];
  return card("Maps",
    labelled("Objective", choice("Sense", sense, { minimize: "Minimise", maximize: "Maximise" }, turn)),
    keyInput("Objective", at(sense), TEXT),
    formulas("Limits", at("limits"), "Add one, such as cycle_mean(NOx) <= 20"),
    field("Confidence", at("confidence"), NUMBER, { placeholder: "0.9" }),
    h("h3", null, "Inputs"), (valueAt(["model", "inputs"]) ?? []).map(inputSettings),
    h("h3", null, "Files"),
    fileField("Base dataset", "base", setBase),
    fileField("Cycle", "cycle", setCycle),
    remover("Remove the maps", "calibrate"));
}

function verdict(page) {
  const list = (items) => items.length > 0 && h("ul", null, items.map((item) => h("li", null, item)));
  const title = page.passed ? "The maps pass their audit" : "The maps break a limit, and cannot be downloaded";
  const pending = page.passed && !open.state.current && h("p", null, "Run the study to write the edited maps.");
  return card(null,
    h(`div.verdict.${page.passed ? "good" : "bad"}`, { id: "audit", role: "status" },
      h("h2", null, title), h("p", null, `${page.goal}: ${shown(page.objective, 6)}, predicted.`), list(page.violations), pending),
    page.passed && downloads([...page.files, "confirmation.csv"]), list(page.cautions));
}

async function results() {
  let page;
  try {
    page = await get("maps");
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return runFirst(open.state.run ? `${error.message[0].toUpperCase()}${error.message.slice(1)}.` : "The maps show here, and can be edited cell by cell.");
  }
  if (!page.maps.length) return h("div", null, verdict(page), await sections((key) => KEYS.includes(key)));
  const map = page.maps[shownMap] ?? page.maps[0];
  const tab = (each, position) => button(each.label, () => {
    shownMap = position;
    announce("study");
  }, { id: `map-${position}`, role: "tab", "aria-selected": each === map });
  const edited = page.maps.some(({ section, name }) => valueAt(at(section, name, "edits")));
  const report = open.state.current && (await sections((key) => KEYS.includes(key)));
  return h("div", null, verdict(page),
    card(null, h("div", { role: "tablist", style: "margin-top:0" }, page.maps.map(tab)), cellTable(map, page.maps), blocks(map.html), (edited || !report) && blocks(page.html)),
    report && h("details", null, h("summary", null, "The whole report on these maps"), report));
}

export default async function maps() {
  if (!valueAt(["model"])) return empty("No model", "Choose inputs and responses first.", button("Go to Data", () => go("Data")));
  if (!valueAt(at())) {
    const begin = async () => {
      const first = await get("first-maps");
      await change(() => [[at(), first]]);
    };
    return empty("No maps", "Start with a guess at the axes, the objective and a limit, and then make it yours.", button("Set up maps", begin, { class: "primary" }));
  }
  return problem(h("div.split", null, settings(), await results()), "calibrate");
}
