// Elements. A string is always text, never markup.
export function h(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const isDrawn = ["svg", "path", "g"].includes(tag);
  const element = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties ?? {})) {
    if (key.startsWith("on")) element[key] = value;
    else if (value !== false && value != null) element.setAttribute(key, value === true && !key.startsWith("aria") ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== false && child != null && child !== ""));
  return element;
}

export const button = (text, onclick, properties) => h("button", { type: "button", onclick, ...properties }, text);
export const card = (title, ...content) => h("section.card", null, title && h("h2", null, title), content);
export const empty = (title, text, ...actions) => h("section.card.empty", null, h("h2", null, title), h("p", null, text), actions);
export const header = ({ name, unit }) => (unit ? `${name} [${unit}]` : name);
export const labelled = (text, control) => h("label", null, h("span", null, text), control);

export function table(kind, heads, rows) {
  const line = (tag, cells) => h("tr", null, cells.map((cell) => h(tag, null, cell)));
  return h(`table.${kind}`, null, h("thead", null, line("th", heads)), h("tbody", null, rows.map((row) => line("td", row))));
}

export function shown(value, digits = 5) {
  if (typeof value !== "number") return value ?? "";
  return String(Number(Math.abs(value) >= 10 ** digits ? value.toFixed(0) : value.toPrecision(digits)));
}

// Resolves with the form's values, or with null if it was dismissed.
export function ask(title, content, action) {
  const dialog = document.querySelector("dialog");
  const buttons = h("div.row", null, action && h("button.primary", { value: "yes" }, action), h("button", null, "Close"));
  const form = h("form", { method: "dialog" }, h("h2", null, title), content, buttons);
  dialog.replaceChildren(form);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" ? Object.fromEntries(new FormData(form)) : null);
  });
}
