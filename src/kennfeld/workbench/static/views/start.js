import { ask, button, card, h, labelled } from "../dom.js";
import { Refusal, get, go, post, upload } from "../server.js";

const isDataset = (name) => /\.(dcm|cdfx|dbc)$/i.test(name);

// A file that cannot be read as it is gets another try, with the setting that its message names.
async function fromData(name, options = {}) {
  try {
    go("Data", (await post("new/data", { name, options })).study);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const keys = { sheet: "Worksheet", decimal: "Decimal sign", header_row: "Row of the names", dbc: "DBC file" };
    const inputs = Object.entries(keys).map(([key, text]) => labelled(`${text} (${key})`, h("input", { name: key, value: options[key] })));
    const given = await ask(`${name} cannot be read`, [h("p.problem", null, error.message), inputs], "Try again");
    if (given) await fromData(name, Object.fromEntries(Object.entries(given).filter(([, value]) => value)));
  }
}

const take = async (file) => file && fromData((await upload(file)).name);

function dropZone() {
  const zone = h("section.card.drop", null,
    h("h2", null, "Drop bench data here"),
    h("p", null, "A table or a log: CSV, Excel, MDF, MATLAB, TDMS or Parquet. It is copied into the folder."),
    h("input", { type: "file", "aria-label": "Data file", onchange: ({ target }) => take(target.files[0]) }));
  zone.ondragover = (event) => {
    event.preventDefault();
    zone.classList.add("over");
  };
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    return take(event.dataTransfer.files[0]);
  };
  return zone;
}

export default async function start() {
  const { folder, demos, files } = await get("start");
  const choices = (items) => h("div.choices", null, items);
  const studies = files.filter((name) => name.endsWith(".toml"));
  const tables = files.filter((name) => !name.endsWith(".toml") && !isDataset(name));
  const begin = (view, route, body) => async () => go(view, (await post(route, body)).study);
  return h("div.narrow", null,
    dropZone(),
    studies.length > 0 && card(`Studies in ${folder}`, choices(studies.map((name) => button(name, () => go("Results", name))))),
    tables.length > 0 && card("Or start from a file that is there", choices(tables.map((name) => button(name, () => fromData(name))))),
    card("No data yet?", choices([
      button(["Plan a test", h("small", null, "Factors and constraints in, a run sheet out")], begin("Plan", "new/plan")),
      Object.entries(demos).map(([name, title]) => button([`Demo ${name}`, h("small", null, title)], begin("Results", "new/demo", { name }))),
    ])));
}
