// Inputs that stand for keys of the study file.
import { button, h, labelled } from "./dom.js";
import { Refusal, announce, change, open, valueAt } from "./server.js";

// Either sign may be the decimal one. Where the browser's language groups thousands with it, that is a doubt.
const GROUPED = (1.5).toLocaleString().includes(",") ? /^[-+]?[1-9]\d{0,2}\.\d\d0$/ : /^[-+]?[1-9]\d{0,2},\d{3}$/;

export function number(text) {
  const plain = text.trim().replace("−", "-");
  if (GROUPED.test(plain)) throw new Refusal(`"${plain}" is ambiguous; write thousands without a separator, and decimals with a point and no final zero`);
  if (!/^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(plain)) throw new Refusal(`"${plain}" is not a number`);
  return Number(plain.replace(",", "."));
}

export const TEXT = { show: (value) => (typeof value === "object" ? JSON.stringify(value) : value), parse: (text) => text };
export const NUMBER = { show: String, parse: number };
export const NUMBERS = {
  show: (list) => [list].flat().join(" "),
  parse(text) {
    const words = text.split(/,?\s+|\s*;\s*/);
    if (words.some((word) => word.includes(","))) throw new Refusal("Part the numbers with spaces, and write decimals with a point");
    return words.map(number);
  },
};

// It saves when it is left. A value that is refused stays in it, with the reason below.
// `identify` names a field of a list by its text, since its position may change while it is typed in.
export function input(name, value, kind, changes, { identify = () => name, confirm = () => true, ...properties } = {}) {
  const saved = value == null ? "" : kind.show(value);
  const id = `field-${identify(saved)}`;
  const refused = open.refused?.id === id && open.refused;
  const isBlamed = saved && !name.startsWith("unit") && open.state.problem.includes(`"${saved}"`);
  let sent = refused ? refused.text : saved;
  const field = h("input", { id, value: sent, "aria-label": name, "aria-invalid": Boolean(refused || isBlamed), autocomplete: "off", ...properties });
  async function commit() {
    const text = field.value.trim();
    if (text === sent || !field.isConnected || field.closest("[data-leaving]")) return;
    sent = field.defaultValue = text;
    try {
      const parsed = text === "" ? null : kind.parse(text);
      if (!(await confirm(parsed))) return announce("study");
      field.id = `field-${identify(text)}`;
      await change(() => changes(parsed));
    } catch (error) {
      if (!(error instanceof Refusal) || error.conflict) throw error;
      field.id = id;
      open.refused = { id, text, message: error.message };
      announce("study");
    }
  }
  field.onblur = commit;
  field.addEventListener("keydown", ({ key }) => key === "Enter" && commit());
  return [field, (refused || isBlamed) && h("p.problem", { role: "alert" }, refused ? refused.message : open.state.problem)];
}

export const keyInput = (name, path, kind, properties) => input(name, valueAt(path), kind, (value) => [[path, value]], properties);
export const field = (name, path, kind, properties) => labelled(name, keyInput(name, path, kind, properties));

export function choice(name, value, options, onchange) {
  const entries = Array.isArray(options) ? options.map((option) => [option, option]) : Object.entries(options);
  const items = entries.map(([key, text]) => h("option", { value: key, selected: key === value }, text));
  return h("select", { id: `field-${name}`, "aria-label": name, onchange: ({ target }) => onchange(target.value) }, items);
}

export function keyChoice(name, path, options, usual = "") {
  return labelled(name, choice(name, valueAt(path) ?? usual, options, (value) => change(() => [[path, value || null]])));
}

// One input for each formula of a list, and an empty one for the next.
export function formulas(name, path, placeholder) {
  const current = () => [valueAt(path) ?? []].flat();
  const lines = [...current(), null].map((text, at) => {
    let mine = text;
    const changes = (typed) => {
      const list = current().includes(mine) ? current().map((other) => (other === mine ? typed : other)) : [...current(), typed];
      const kept = [...new Set(list.filter(Boolean))];
      mine = typed;
      return [[path, kept.length ? kept : null]];
    };
    const identify = (saved) => `${name}: ${saved}`;
    return h("label", null, input(`${name} ${at + 1}`, text, TEXT, changes, { identify, placeholder: text ? null : placeholder }));
  });
  return [h("h3", null, name), lines];
}

// A mistake in this section that no input has claimed.
export function problem(view, ...sections) {
  const { problem: text } = open.state;
  if (sections.some((name) => text.includes(`[${name}`)) && !view.querySelector(".problem")) {
    view.querySelector(".card h2").after(h("p.problem", { role: "alert" }, text));
  }
  return view;
}

export const remover = (text, section) => h("div.row", null, button(text, () => change(() => [[[section], null]])));
export const operand = (name) => (/^[\p{L}_][\p{L}\d_]*$/u.test(name) ? name : `\`${name}\``);

// Settings that a choice removes come back when it is chosen again.
const shelf = new Map();
export function shelved(key, value) {
  if (value != null) shelf.set(JSON.stringify([open.name, key]), value);
  return shelf.get(JSON.stringify([open.name, key]));
}
