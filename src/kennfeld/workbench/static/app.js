// The frame: which view shows, and how the run stands.
import { h } from "./dom.js";
import { tidy } from "./report.js";
import { Refusal, amend, busy, events, get, inTurn, open, post, reload } from "./server.js";
import data from "./views/data.js";
import explore from "./views/explore.js";
import maps from "./views/maps.js";
import models from "./views/models.js";
import optimise from "./views/optimise.js";
import plan from "./views/plan.js";
import results from "./views/results.js";
import start from "./views/start.js";

const VIEWS = { Plan: plan, Data: data, Models: models, Explore: explore, Optimise: optimise, Maps: maps, Results: results };
const POLL_MS = 250;
const $ = (selector) => document.querySelector(selector);
let view = "";
let run = { state: "idle" };

function alert(text) {
  $("#alert").hidden = !text;
  $("#alert span").textContent = text;
}

addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof Refusal)) return;
  event.preventDefault();
  alert(event.reason.message);
});

function showStatus() {
  const { state } = open;
  const isRunning = run.state === "running";
  const [task, [done, total]] = Object.entries(run.tasks ?? {}).findLast(([, [a, b]]) => a < b) ?? ["Running", [0, 0]];
  const idle = !state ? "" : state.problem ? "The study has a mistake" : state.current ? "Up to date" : state.run ? "Changed since the run" : "Not run yet";
  $("#status").textContent = isRunning ? `${run.study === open.name ? "" : `${run.study}: `}${task}…` : idle;
  $("#status").title = state?.problem ?? "";
  $("#status").className = isRunning || state?.current ? "" : "stale";
  if (done) Object.assign($("#progress"), { max: total, value: done });
  else $("#progress").removeAttribute("value");
  $("#progress").hidden = $("#cancel").hidden = !isRunning;
  $("#run").hidden = isRunning || !state;
  $("#undo").hidden = !state;
  $("#undo").disabled = !state?.can_undo;
  $("#title").textContent = state ? state.study.title || state.name : "";
}

// A view is never swapped between the press and the release of a button, which would lose the click.
let released = Promise.resolve();
addEventListener("pointerdown", () => {
  released = new Promise((resolve) => {
    for (const kind of ["pointerup", "pointercancel"]) addEventListener(kind, () => setTimeout(resolve), { once: true });
  });
}, true);

let latest = 0;
async function render() {
  const turn = ++latest;
  showStatus();
  await released;
  const focused = document.activeElement;
  const content = await (open.state ? VIEWS[view] : start)();
  await released;
  if (turn !== latest) return;
  const typing = document.activeElement === document.body ? focused : document.activeElement;
  const top = scrollY;
  $("main").dataset.leaving = "";
  $("main").replaceChildren(content);
  delete $("main").dataset.leaving;
  $("main").dataset.view = view;
  const again = typing.id && document.getElementById(typing.id);
  if (again && again !== typing) {
    again.focus({ preventScroll: true });
    if (typing.tagName === "INPUT" && typing.selectionStart !== null) {
      if (typing.value !== typing.defaultValue) again.value = typing.value;
      if (again.value === typing.value) again.setSelectionRange(typing.selectionStart, typing.selectionEnd);
    }
  }
  scrollTo(0, top);
  tidy();
}

async function route() {
  const [wanted, encoded = ""] = location.hash.slice(1).split("/");
  const name = wanted in VIEWS ? decodeURIComponent(encoded) : "";
  view = name && wanted;
  alert("");
  scrollTo(0, 0);
  if (name !== open.name) Object.assign(open, { name, state: null, refused: null, at: null });
  const links = Object.keys(name ? VIEWS : {}).map((key) => h("a", { href: `#${key}/${encoded}`, "aria-current": key === view && "page" }, key));
  $("nav").replaceChildren(...links);
  try {
    await (name ? inTurn(reload) : render());
  } catch (error) {
    Object.assign(open, { name: "", state: null });
    await render();
    throw error;
  }
}

async function follow(status) {
  const wasRunning = status.state === "running";
  for (run = status; run.state === "running"; run = await get("run")) {
    showStatus();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  if (!wasRunning) return;
  alert(run.state === "cancelled" ? "The run was cancelled. Earlier results are untouched." : run.message);
  if (open.name) await inTurn(reload);
  showStatus();
}

async function startRun() {
  alert("");
  await follow(await inTurn(() => post("run")));
}

events.addEventListener("study", () => busy(render()));
events.addEventListener("run", startRun);
$("#run").onclick = startRun;
$("#cancel").onclick = () => post("cancel");
$("#undo").onclick = () => amend("undo", () => ({}));
$("#alert button").onclick = () => alert("");
addEventListener("keydown", (event) => {
  const { key, ctrlKey, metaKey, target } = event;
  if (key !== "z" || !(ctrlKey || metaKey) || target.value !== target.defaultValue || !open.state?.can_undo) return;
  event.preventDefault();
  $("#undo").click();
});
addEventListener("hashchange", route);
// Someone may have changed the file while the window was not in front.
addEventListener("focus", () => open.state && inTurn(async () => {
  if (JSON.stringify(await get("study")) !== JSON.stringify(open.state)) await reload();
}));
route();
get("run").then(follow);
