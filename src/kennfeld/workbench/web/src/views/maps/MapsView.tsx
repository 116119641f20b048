/** The maps: their setup at the left; their verdict, editor, variants and comparison at the right. */
import "./maps.css";
import { useEffect, useMemo } from "preact/hooks";
import { answer } from "../../api/client";
import { Button } from "../../components/Button";
import { Banner, Empty, Loading } from "../../components/layout";
import { RunFirst } from "../../components/RunFirst";
import { Tabs } from "../../components/Tabs";
import { Overview } from "../../report/Overview";
import { Sections } from "../../report/Sections";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import { CompareDatasets } from "./CompareDatasets";
import { Comparison } from "./Comparison";
import { Editor, showFiles } from "./Editor";
import { FitSetup } from "./FitSetup";
import { MapsSetup } from "./MapsSetup";
import { createMapsStore, type MapsStore } from "./store";
import { useReturns } from "./useReturns";
import { useSolving } from "./useSolving";
import { Variants } from "./Variants";
import { VerdictBar } from "./VerdictBar";

const PARTS = [
  { value: "editor", label: "Editor" },
  { value: "variants", label: "Variants" },
  { value: "compare", label: "Compare" },
  { value: "report", label: "Report" },
];
const REPORT_KEYS = ["calibration", "torque_structure", "true_loss", "tables", "parameters"];

export function MapsView() {
  const { api, router } = useApp();
  const study = useStudy();
  const store = useMemo(() => createMapsStore(api, study), [study]);
  useEffect(() => void store.load(), [store.studyKey.value]);
  const returns = useReturns();
  useEffect(() => {
    if (returns) void store.reload();
  }, [returns]);
  useSolving(store, router.param("solve") !== "no");

  const isCalibration = study.valueAt(["calibrate"]) !== undefined;
  const isFit = study.valueAt(["model", "kind"]) === "tables";
  const part = router.param("part") ?? "editor";
  const maps = store.maps.value;
  const hasSavedTables = maps && !maps.is_stale && maps.tables.length > 0;
  if (!isCalibration && !isFit && !hasSavedTables) {
    return part === "compare" ? <CompareDatasets /> : <NoMaps />;
  }
  return (
    <div class={isCalibration || isFit ? "split maps" : "maps"}>
      {isCalibration && <MapsSetup store={store} />}
      {isFit && !isCalibration && <FitSetup />}
      <div class="stack">
        {/* A comparison has verdicts of its own. */}
        {part !== "compare" && (
          <VerdictBar store={store} onFiles={part === "editor" ? showFiles : undefined} />
        )}
        <section class="card" aria-label="Maps">
          <Tabs label="Parts" tabs={PARTS} chosen={part} onChoose={(part) => router.setParams({ part })} />
          {part === "editor" && <EditorOrReason store={store} />}
          {part === "variants" && <Variants />}
          {part === "compare" && <Comparison />}
          {part === "report" && <Report />}
        </section>
      </div>
    </div>
  );
}

function EditorOrReason({ store }: { store: MapsStore }) {
  const run = useStudy().state.value.last_run;
  const maps = store.maps.value;
  if (maps?.tables.length) return <Editor store={store} maps={maps} />;
  if (store.error.value) return <Banner tone="bad">{store.error.value}</Banner>;
  if (!maps || store.isChecking.value) return <Loading />;
  // A run gives no tables if the bench refutes its model, or if the data do not determine them.
  if (run?.is_current) return <Overview overview={run.overview} />;
  return <RunFirst what="The maps show here, and can be edited cell by cell." />;
}

function Report() {
  const study = useStudy();
  if (!study.state.value.last_run) return <RunFirst what="The report on the maps shows here." />;
  return (
    <div class="stack">
      {study.isStale.value && (
        <Banner tone="warning">This report is out of date: the study has changed since its last run.</Banner>
      )}
      <Sections keys={REPORT_KEYS} />
    </div>
  );
}

function NoMaps() {
  const { api, router } = useApp();
  const study = useStudy();

  async function begin(): Promise<void> {
    await study.set(["calibrate"], await answer(api.GET("/api/maps/first", { params: study.params })));
  }

  const hasModel = study.valueAt(["model"]) !== undefined;
  return (
    <Empty title="No maps yet">
      {hasModel ? (
        <>
          <p>Start with a guess at the axes and the objective. Then add your limits.</p>
          <Button kind="primary" onClick={begin}>
            Set up maps
          </Button>
        </>
      ) : (
        <p>
          Maps are optimised on a model. First choose its inputs and responses under{" "}
          <a href={router.href("data")}>Data</a>.
        </p>
      )}
      <a href={router.href("maps", { part: "compare" })}>Compare existing datasets</a>
    </Empty>
  );
}
