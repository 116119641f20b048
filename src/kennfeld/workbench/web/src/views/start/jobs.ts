/** What one can come here to do. A study has no record of its job; `setup/steps.ts` tells it by the sections. */
import type { Schemas } from "../../api/client";

export interface Job {
  key: Schemas["NewStudy"]["job"];
  title: string;
  purpose: string;
  /** Which files it begins with. A job without them begins at once. */
  files?: string;
}

export const MAPS_JOB: Job = {
  key: "maps",
  title: "Maps from bench data",
  purpose: "Model the measured responses, and optimise the ECU's maps within your limits.",
  files: "A table with a row for each steady point, or a log of the bench to take such points from.",
};

export const JOBS: readonly Job[] = [
  MAPS_JOB,
  {
    key: "sweeps",
    title: "Sweeps",
    purpose: "Find MBT, knock borders or other features in sweeps, and model them.",
    files: "A table with a row for each step of each sweep.",
  },
  {
    key: "table",
    title: "Correct a table from a log",
    purpose: "Fit a table of your dataset, such as volumetric efficiency, to what was logged.",
    files: "One or more logs. The ECU dataset is chosen in the next step.",
  },
  {
    key: "transient",
    title: "A transient model",
    purpose: "Fit a model with a memory to drives or transient runs, for emissions or temperatures.",
    files: "Logs with a time channel. Choose several, so that some can be kept for testing.",
  },
  {
    key: "pressure",
    title: "Pressure analysis",
    purpose: "Heat release, IMEP and burn angles from cylinder pressure.",
    files: "A table for each operating point, with the crank angle and a column of pressure for each cycle.",
  },
  { key: "plan", title: "Plan a test", purpose: "Factors and constraints in, a run sheet out." },
  {
    key: "live",
    title: "Run a live test",
    purpose:
      "Let kennfeld drive the bench within protective limits. It starts as a rehearsal on a virtual engine.",
  },
];
