/** Test plans at the left; the live test, the coverage and the suggested runs at the right. */
import "./plan.css";
import { Button } from "../../components/Button";
import { Card } from "../../components/layout";
import { RunFirst } from "../../components/RunFirst";
import { SchemaForm } from "../../forms/SchemaForm";
import { Downloads } from "../../report/Downloads";
import { Sections } from "../../report/Sections";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import { LiveTest } from "./LiveTest";

const REPORT_KEYS = ["bench", "design", "transient", "suggestion", "simulation"];
const RUN_SHEETS = ["plan.xlsx", "plan.csv", "transient-plan.csv", "suggested.csv", "bench-runs.csv"];

export function PlanView() {
  const { router } = useApp();
  const study = useStudy();
  const has = (section: string) => study.valueAt([section]) !== undefined;
  if (!has("design") && !has("transient") && !has("suggest")) return <NoPlan />;

  const hasRunSheets = study.state.value.last_run?.files.some((file) => RUN_SHEETS.includes(file.name));
  return (
    <div class="split plan">
      <div class="stack">
        {has("design") && (
          <Card title="Test plan">
            <SchemaForm path={["design"]} />
          </Card>
        )}
        {has("transient") && (
          <Card title="Transient test plan">
            <SchemaForm path={["transient"]} />
          </Card>
        )}
        {has("bench") && (
          <Card
            title="Protection"
            actions={<a href={router.href("setup", { section: "bench" })}>All settings</a>}
          >
            <SchemaForm path={["bench"]} only={["start", "protect", "runs"]} />
          </Card>
        )}
        {has("calibrate") && !has("bench") && <NextRuns />}
      </div>
      <div class="stack">
        {has("bench") && <LiveTest />}
        {hasRunSheets && (
          <Card title="Run sheets">
            <Downloads names={RUN_SHEETS} />
          </Card>
        )}
        <Sections keys={REPORT_KEYS}>
          {!has("bench") && <RunFirst what="The run sheet shows here, and how well it covers the factors." />}
        </Sections>
      </div>
    </div>
  );
}

function NextRuns() {
  const study = useStudy();
  const isThere = study.valueAt(["suggest"]) !== undefined;
  return (
    <Card title="Next runs">
      <p class="muted">The runs that would improve the maps most.</p>
      {isThere ? (
        <SchemaForm path={["suggest"]} />
      ) : (
        <Button onClick={() => study.set(["suggest"], {})}>Suggest runs</Button>
      )}
    </Card>
  );
}

function NoPlan() {
  const study = useStudy();
  const hasMaps = study.valueAt(["calibrate"]) !== undefined;

  async function suggest(): Promise<void> {
    await study.set(["suggest"], {});
    await study.run();
  }

  return (
    <div class="stack no-plan">
      <h1>This study has no test plan</h1>
      <div class="choices">
        {hasMaps && (
          <Button onClick={suggest}>
            <strong>Suggest the next runs</strong>
            <span>Those that would improve the maps most.</span>
          </Button>
        )}
        <Button onClick={() => study.set(["design"], { runs: 100 })}>
          <strong>Add a test plan</strong>
          <span>Steady-state runs over factors, within constraints.</span>
        </Button>
        <Button onClick={() => study.set(["transient"], {})}>
          <strong>Add a transient test plan</strong>
          <span>A time table of steps, ramps or multisines.</span>
        </Button>
      </div>
    </div>
  );
}
