/** The few steps that each job needs. A study's job shows in its sections, so it is stored nowhere. */
import type { ComponentType } from "preact";
import { type Path, type Table, valueIn } from "../../state/values";
import { TableToFit } from "./TableToFit";

interface Step {
  title: string;
  text: string;
  /** The settings to give here. Without `only`, the whole table. */
  form?: { path: Path; only?: string[] };
  /** Shown below the form. */
  extra?: ComponentType;
  /** The view in which the step is done, or looked at more closely. */
  link?: { view: string; label: string };
}

export interface Guide {
  title: string;
  steps: Step[];
  /** The view that shows what the job is for. */
  result: { view: string; label: string };
}

const TO_DATA = { view: "data", label: "Look at the data" };
export const TO_RESULTS = { view: "results", label: "See the results" };
const TO_MAPS = { view: "maps", label: "See the maps" };

const ROLES: Step = {
  title: "Check the inputs and responses",
  text: "Inputs are what is set, and responses what is measured. A new study guesses them from their names.",
  form: { path: ["model"], only: ["inputs", "outputs"] },
};
const FACTORS: Step = {
  title: "Give the factors",
  text: "Each has a range, or a list of levels. Constraints keep the runs out of places where the engine must not go.",
  form: { path: ["design"], only: ["factors", "constraints"] },
};
const RUNS: Step = {
  title: "Choose the plan",
  text: "A Latin hypercube spreads the runs evenly, and suits any kind of model.",
  form: { path: ["design"], only: ["kind", "runs", "validation"] },
};

const MAPS: Guide = {
  title: "Maps from bench data",
  steps: [
    {
      title: "Check the rows",
      text: "Each row counts as a steady point. If the file is a log over time, set up steady points: they are taken from its settled stretches.",
      form: { path: ["data"], only: ["keep", "steady"] },
      link: TO_DATA,
    },
    ROLES,
    {
      title: "Say what the maps should achieve",
      text: "Choose the objective, the limits, the axes and the inputs that become maps. Without maps, the run gives just the models.",
      link: { view: "maps", label: "Set up the maps" },
    },
  ],
  result: TO_RESULTS,
};

const SWEEPS: Guide = {
  title: "Sweeps",
  steps: [
    {
      title: "Say what is swept, and what to take from each sweep",
      text: "Name each feature, and give its formula: mbt is argmax(torque), and a knock border is cross(knock, 1).",
      form: { path: ["sweeps"], only: ["over", "by", "features"] },
      link: { view: "data", label: "Look at the sweeps" },
    },
    {
      title: "Model the features, if you want to",
      text: "The inputs are those that each sweep holds, such as speed and load. The responses are the features.",
      form: { path: ["model"], only: ["inputs", "outputs"] },
    },
  ],
  result: TO_RESULTS,
};

const TABLE: Guide = {
  title: "Correct a table from a log",
  steps: [
    {
      title: "Choose the ECU dataset",
      text: "It holds the table as it was while the log was taken.",
      form: { path: ["ecu"], only: ["dataset", "a2l"] },
    },
    {
      title: "Say which value each row asks for",
      text: "Add a channel, say “needed”, with a formula such as VE(rpm, map) * lambda / LAMBDA_TARGET(rpm, map). A label with brackets looks its table up in the dataset. Skip this if the log has such a channel.",
      form: { path: ["channels"] },
    },
    {
      title: "Choose the table",
      text: "The inputs are the channels on its axes: first x, then y. The response is the value that is asked for.",
      form: { path: ["model"], only: ["inputs", "outputs", "tables"] },
      extra: TableToFit,
    },
    {
      title: "Leave out what is not steady, if you want to",
      text: "A condition such as abs(ddt(map)) < 8 drops fast transients. A delay lines up a sensor that lags.",
      form: { path: ["data"], only: ["keep", "delay"] },
      link: TO_DATA,
    },
  ],
  result: { view: "maps", label: "See the table" },
};

const TRANSIENT: Guide = {
  title: "A transient model",
  steps: [
    {
      title: "Check the logs",
      text: "Without test logs, a part of the others is kept for testing. The time step should be well below the fastest response that matters.",
      form: { path: ["logs"], only: ["file", "test", "time", "step"] },
      link: TO_DATA,
    },
    ROLES,
  ],
  result: { view: "models", label: "See the model" },
};

const PRESSURE: Guide = {
  title: "Pressure analysis",
  steps: [
    {
      title: "Describe the cylinder",
      text: "The volume at each angle follows from it.",
      form: { path: ["pressure", "cylinder"] },
    },
    {
      title: "Check the traces",
      text: "Each file gives a row of results. A folder stands for all the files in it.",
      form: { path: ["pressure"], only: ["traces", "unit", "speed_rpm", "tdc_offset_deg", "motored"] },
    },
  ],
  result: TO_RESULTS,
};

const PLAN: Guide = {
  title: "Plan a test",
  steps: [FACTORS, RUNS],
  result: { view: "plan", label: "See the plan" },
};

const LIVE: Guide = {
  title: "Run a live test",
  steps: [
    FACTORS,
    {
      title: "Protect the engine",
      text: "The test starts from the safe settings, moves in steps, and stops short where a limit would break. This is no substitute for the bench's own protection.",
      form: { path: ["bench"], only: ["start", "protect", "max_step"] },
    },
    {
      title: "Rehearse, or name the bench",
      text: "A virtual engine rehearses the test. For safety, this page cannot name a program: a real bench needs its adapter written into the study file, in the place of the engine. The demo of a live test has one to copy.",
      form: { path: ["bench"], only: ["engine", "function", "command"] },
    },
  ],
  result: { view: "plan", label: "Follow the test" },
};

/** Null for a study that is none of the jobs, such as a thermal model or a trade-off. */
export function guideFor(content: Table): Guide | null {
  const has = (...sections: string[]) => sections.some((section) => section in content);
  if (has("bench")) return LIVE;
  if (has("pressure")) return PRESSURE;
  if (has("sweeps")) return SWEEPS;
  if (has("ecu") && valueIn(content, ["model", "kind"]) === "tables") return TABLE;
  if (valueIn(content, ["model", "file"]) !== undefined) return null;
  if (has("logs") && has("model")) return TRANSIENT;
  if (has("optimize", "control", "combustion")) return null;
  if (has("data") && has("model")) return has("calibrate") ? { ...MAPS, result: TO_MAPS } : MAPS;
  if (has("design") && !has("model", "data", "simulate")) return PLAN;
  return null;
}
