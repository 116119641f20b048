/** The everyday settings of a calibration. The Setup view has all the others. */
import { useRef } from "preact/hooks";
import { answer } from "../../api/client";
import { useFolder } from "../../api/useFolder";
import { useQuery } from "../../api/useQuery";
import { Banner, Card } from "../../components/layout";
import { Checkbox, Select } from "../../forms/choices";
import { asOperand, NUMBER, TEXT } from "../../forms/codecs";
import { FilePicker } from "../../forms/FilePicker";
import { TextField } from "../../forms/TextField";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import { A2lPicker } from "./A2lPicker";
import { InputRole, type Remembered } from "./InputRole";
import { useLabels } from "./LabelPicker";
import { Limits } from "./Limits";
import { axisNames, spelling, withBase, withoutBase } from "./roles";
import { sectionOf } from "./section";
import type { MapsStore } from "./store";
import { mayRunUnasked } from "./useSolving";

const SENSES = [
  { value: "minimize", label: "Minimise" },
  { value: "maximize", label: "Maximise" },
];

export function MapsSetup({ store }: { store: MapsStore }) {
  const { api, router } = useApp();
  const study = useStudy();
  const section = sectionOf(study);
  const { channels, last_run } = study.state.value;
  const model = useQuery(
    () => answer(api.GET("/api/maps/setup", { params: study.params })),
    [JSON.stringify([study.valueAt(["model"]), channels]), last_run?.id],
  );
  const folder = useFolder();
  const labels = useLabels();
  const remembered = useRef<Remembered>({ breakpoints: {}, fixed: {}, maps: {}, functions: {} }).current;
  const inputs = model.data?.inputs ?? [];

  /** For an axis that lists none: those of the base's maps, or its earlier ones, or else a guess. */
  function breakpointsOf(name: string): number[] {
    const latest = sectionOf(study);
    for (const [input, keys] of Object.entries(latest.maps ?? {})) {
      const position = axisNames({ axes: keys.axes ?? latest.axes }).indexOf(name);
      const inBase = labels.data?.find((each) => each.label === (keys.label ?? input))?.breakpoints[position];
      if (inBase) return inBase;
    }
    const guess = inputs.find((each) => spelling(latest, each.name) === name)?.breakpoints;
    return remembered.breakpoints[name] ?? guess ?? [];
  }

  function chooseBase(file: string | null | undefined): Promise<void> {
    if (file) return study.change(() => withBase(sectionOf(study), file));
    if (study.valueAt(["ecu"])) return study.set(["calibrate", "base"], null);
    return study.change(() => withoutBase(sectionOf(study), breakpointsOf));
  }

  function chooseCycle(file: string | null | undefined): Promise<void> {
    const hasFurtherKeys = typeof section.cycle === "object";
    return study.set(["calibrate", "cycle", ...(file && hasFurtherKeys ? ["file"] : [])], file || null);
  }

  const dataset = section.base ?? study.valueAt(["ecu", "dataset"]);
  const cycle = typeof section.cycle === "object" ? section.cycle.file : section.cycle;
  return (
    <Card title="Calibration" class="maps-setup">
      <Objective outputs={model.data?.outputs ?? []} />
      <Limits />
      <TextField
        id="calibrate.confidence"
        label="Confidence"
        help="The probability with which each limit holds."
        placeholder="0.9"
        codec={NUMBER}
        value={study.valueAt(["calibrate", "confidence"]) as number | undefined}
        onCommit={(value) => study.set(["calibrate", "confidence"], value)}
      />
      {mayRunUnasked(study) && Boolean(store.maps.value?.tables.length) && (
        <Checkbox
          label="Solve again after each change"
          checked={router.param("solve") !== "no"}
          onChange={(isWanted) => router.setParams({ solve: isWanted ? null : "no" })}
        />
      )}

      <h3>Files</h3>
      <FilePicker
        label="Base dataset"
        value={dataset as string | undefined}
        endings={folder.data?.dataset_endings ?? []}
        onChange={chooseBase}
      />
      {dataset && (
        <A2lPicker section={section.base || study.valueAt(["calibrate", "a2l"]) ? "calibrate" : "ecu"} />
      )}
      {labels.error && <p class="problem">{labels.error}</p>}
      <FilePicker
        label="Cycle"
        value={cycle}
        endings={folder.data?.data_endings ?? []}
        onChange={chooseCycle}
      />
      {cycle && ![section.minimize, section.maximize, section.limits].join().includes("cycle_mean") && (
        <p class="help">To use the cycle, write cycle_mean(…) in the objective or in a limit.</p>
      )}

      <h3>Inputs</h3>
      {model.error && <Banner tone="bad">{model.error}</Banner>}
      {inputs.map((input) => (
        <InputRole
          key={input.name}
          input={input}
          inputs={inputs}
          labels={labels.data ?? []}
          builtInFunctions={model.data?.built_in_functions ?? []}
          remembered={remembered}
          breakpointsOf={breakpointsOf}
        />
      ))}
      <p>
        <a href={router.href("setup", { section: "calibrate" })}>All settings of the calibration</a>
      </p>
    </Card>
  );
}

function Objective({ outputs }: { outputs: string[] }) {
  const study = useStudy();
  const section = sectionOf(study);
  // An empty objective has no key that could tell its sense.
  const lastSense = useRef("minimize");
  if (section.maximize !== undefined) lastSense.current = "maximize";
  if (section.minimize !== undefined) lastSense.current = "minimize";
  const sense = lastSense.current;

  function turn(chosen: string): Promise<void> {
    lastSense.current = chosen;
    return study.change(() => {
      const { minimize, maximize } = sectionOf(study);
      return SENSES.map(({ value }) => ({
        path: ["calibrate", value],
        value: value === chosen ? (minimize ?? maximize ?? null) : null,
      }));
    });
  }

  const names = outputs.map(asOperand);
  const means = section.cycle ? names.map((name) => `cycle_mean(${name})`) : [];
  return (
    <div class="objective">
      <Select label="Minimise or maximise" hideLabel value={sense} options={SENSES} onChange={turn} />
      <TextField
        id="calibrate.objective"
        label="Objective"
        hideLabel
        codec={TEXT}
        value={section.minimize ?? section.maximize}
        suggestions={[...means, ...names]}
        onCommit={(text) => study.set(["calibrate", lastSense.current], text)}
      />
    </div>
  );
}
