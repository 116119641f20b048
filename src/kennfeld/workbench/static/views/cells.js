// A map's values, to edit, copy and paste. Edits and locks are keys of the study like any other.
import { button, h, shown } from "../dom.js";
import { number } from "../fields.js";
import { Refusal, announce, change, valueAt } from "../server.js";

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], Enter: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
let selection = { from: [0, 0], to: [0, 0] };
let showsChange = false;

const path = (map, key) => ["calibrate", map.section, map.name, key];
const listed = (map, key) => valueAt(path(map, key)) ?? [];
const same = (one, other) => String(one.at) === String(other.at);
const without = (cells, others) => cells.filter((cell) => !others.some((other) => same(cell, other)));
const store = (map, key, cells) => [path(map, key), cells.length ? cells : null];
const cellAt = (map, row, column, value = map.values[row][column]) => ({ at: map.y ? [map.x[column], map.y[row]] : [map.x[column]], value });

function edit(map, cells) {
  const step = valueAt(path(map, "resolution"));
  for (const cell of cells) {
    const nearest = step ? Number(shown(Math.round(cell.value / step) * step, 12)) : cell.value;
    const place = `At ${cell.at.join(", ")}`;
    if (nearest !== cell.value) throw new Refusal(`${place}, ${cell.value} is no multiple of the step ${step}; the nearest is ${nearest}.`);
    if (listed(map, "pinned").some((other) => same(cell, other) && other.value !== cell.value)) throw new Refusal(`${place}, the cell is locked; free it first.`);
  }
  return change(() => [store(map, "edits", [...without(listed(map, "edits"), cells), ...cells])]);
}

function selected(map) {
  const span = (axis, count) => {
    const [low, high] = [selection.from[axis], selection.to[axis]].map((end) => Math.min(end, count - 1)).sort((a, b) => a - b);
    return Array.from({ length: high - low + 1 }, (_, k) => low + k);
  };
  return span(0, map.values.length).map((row) => span(1, map.x.length).map((column) => [row, column]));
}

async function paste(map, text) {
  const rows = text.replace(/[\r\n]+$/, "").split(/\r?\n/).map((line, row) => line.split("\t").map((word, column) => {
    if (!word.trim()) throw new Refusal(`Row ${row + 1}, column ${column + 1} of what was pasted is empty.`);
    return number(word);
  }));
  const [[[top, left]]] = selected(map);
  if (top + rows.length > map.values.length || rows.some((row) => left + row.length > map.x.length)) {
    throw new Refusal(`${rows.length} by ${rows[0].length} values do not fit there; copy them without their breakpoints.`);
  }
  const cells = rows.length * rows[0].length === 1
    ? selected(map).flat().map(([row, column]) => cellAt(map, row, column, rows[0][0]))
    : rows.flatMap((values, row) => values.map((value, column) => cellAt(map, top + row, left + column, value)));
  await edit(map, cells);
}

function actions(map, maps) {
  const chosen = () => selected(map).flat().map(([row, column]) => cellAt(map, row, column));
  const solve = async (cells) => {
    await change(() => maps.flatMap((each) => {
      const locked = [...without(listed(each, "edits"), each === map ? cells : []), ...(each === map ? cells : [])];
      return [store(each, "pinned", [...without(listed(each, "pinned"), locked), ...locked]), store(each, "edits", [])];
    }));
    announce("run");
  };
  const free = () => change(() => ["pinned", "edits"].map((key) => store(map, key, without(listed(map, key), chosen()))));
  const toggle = ({ target }) => {
    showsChange = target.checked;
    announce("study");
  };
  return h("div.row", null,
    button("Lock the edits and solve again", () => solve([]), { disabled: !maps.some((each) => listed(each, "edits").length) }),
    button("Lock the selection too", () => solve(chosen())),
    button("Free the selection", free, { disabled: !listed(map, "edits").length && !listed(map, "pinned").length }),
    map.base && h("label", null, h("input", { type: "checkbox", id: "change", checked: showsChange, onchange: toggle }), "Show the change from the base"));
}

export function cellTable(map, maps) {
  const isChange = showsChange && map.base;
  const values = map.values.map((row, r) => row.map((value, c) => (isChange ? Number((value - map.base[r][c]).toFixed(9)) : value)));
  const [low, high] = [Math.min(...values.flat()), Math.max(...values.flat())];
  const tint = (value) => {
    const share = isChange ? Math.abs(value) / (Math.max(-low, high) || 1) : (value - low) / (high - low || 1);
    return `background:rgb(${isChange && value > 0 ? "230 159 0" : "0 114 178"} / ${4 + 42 * share}%)`;
  };
  const mark = () => {
    const chosen = selected(map).flat().map(String);
    cells.forEach((row, r) => row.forEach((cell, c) => cell.classList.toggle("selected", chosen.length > 1 && chosen.includes(String([r, c])))));
  };
  const select = (place, extend) => {
    selection = { from: extend ? selection.from : place, to: place };
    mark();
  };

  function cell(value, row, column) {
    const box = h("input", { id: `cell-${row}-${column}`, value: shown(value, 8), readonly: Boolean(isChange), autocomplete: "off", "aria-label": `${map.label} at ${cellAt(map, row, column).at.join(", ")}` });
    box.onblur = async () => {
      if (box.value === box.defaultValue || box.closest("[data-leaving]")) return;
      const typed = box.value;
      box.value = box.defaultValue;
      const saving = edit(map, [cellAt(map, row, column, number(typed))]);
      box.value = box.defaultValue = typed;
      await saving;
    };
    box.onfocus = () => {
      if (String(selection.to) !== String([row, column])) select([row, column]);
      box.select();
    };
    box.onclick = () => {
      if (box.value === box.defaultValue) box.select();
    };
    box.onpointerdown = ({ shiftKey }) => select([row, column], shiftKey);
    box.onpointerenter = ({ buttons }) => buttons === 1 && select([row, column], true);
    box.onkeydown = (event) => {
      if (event.key === "Escape") box.value = box.defaultValue;
      const move = MOVES[event.key];
      if (!move || (move[1] && box.value !== box.defaultValue)) return;
      event.preventDefault();
      const next = cells[row + move[0]]?.[column + move[1]]?.firstChild;
      if (!next) return box.onblur();
      select([row + move[0], column + move[1]], event.shiftKey && event.key !== "Enter");
      next.focus();
    };
    const kinds = [["edited", "edits"], ["pinned", "pinned"]].filter(([, key]) => listed(map, key).some((other) => same(other, cellAt(map, row, column))));
    return h(["td", ...kinds.map(([name]) => name), ...(map.marks[row][column] ? ["marked"] : [])].join("."), { style: tint(value), title: map.marks[row][column] || null }, box);
  }

  const cells = values.map((row, r) => row.map((value, c) => cell(value, r, c)));
  const grid = h("table.cells", { style: `min-width:${130 + 56 * map.x.length}px` },
    h("tr", null, h("th", null, map.axes.toReversed().join(" \\ ")), map.x.map((x) => h("th", { scope: "col" }, shown(x, 8)))),
    cells.map((row, r) => h("tr", null, h("th", { scope: "row" }, shown(map.y?.[r], 8)), row)));
  grid.oncopy = (event) => {
    event.preventDefault();
    event.clipboardData.setData("text/plain", selected(map).map((row) => row.map(([r, c]) => values[r][c].toLocaleString(undefined, { useGrouping: false, maximumSignificantDigits: 15 })).join("\t")).join("\r\n"));
  };
  grid.onpaste = (event) => {
    event.preventDefault();
    event.target.value = event.target.defaultValue;
    if (!isChange) paste(map, event.clipboardData.getData("text/plain"));
  };
  mark();
  const help = `${map.quantity}. Type, or paste from a spreadsheet; drag or use Shift to select. ✎ is edited, ■ is locked, and italics are not backed by measurements.`;
  return [h("p", null, help), h("div.scroll", null, grid), actions(map, maps)];
}
