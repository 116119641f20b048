import { useState } from "preact/hooks";
import { Button } from "../../components/Button";
import { Card, Empty } from "../../components/layout";
import { RunFirst } from "../../components/RunFirst";
import { SchemaForm } from "../../forms/SchemaForm";
import { Downloads } from "../../report/Downloads";
import { Sections } from "../../report/Sections";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import { ChosenPoint } from "./ChosenPoint";
import { PointDialog } from "./PointDialog";

/** The best settings at single operating points, and the fronts between objectives. */
export function OptimiseView() {
  const { router } = useApp();
  const study = useStudy();
  /** The inputs of the point whose dialog is open, in the order of the model's. */
  const [picked, setPicked] = useState<number[] | null>(null);

  if (!study.valueAt(["model"])) {
    return (
      <Empty title="No model">
        <p>
          First <a href={router.href("data")}>choose the inputs and the responses</a>.
        </p>
      </Empty>
    );
  }
  if (!study.valueAt(["optimize"])) {
    return (
      <Empty title="No optimisation">
        <p>Find the best settings at one operating point, or the front between several objectives.</p>
        <Button kind="primary" onClick={() => study.set(["optimize"], {})}>
          Set one up
        </Button>
      </Empty>
    );
  }

  const hasOptimum = study.state.value.last_run?.files.some((file) => file.name === "optimum.csv");

  return (
    <div class="split">
      <div class="stack">
        {hasOptimum && (
          <Card title="The result">
            <ChosenPoint onShow={setPicked} />
            <Downloads names={["optimum.csv"]} />
          </Card>
        )}
        <Card title="Objectives and limits">
          <SchemaForm path={["optimize"]} />
        </Card>
      </div>
      <Sections keys={["optimisation", "confirmation"]} onPick={setPicked}>
        <RunFirst what="The optimum shows here. On a front, click a point to see its settings." />
      </Sections>
      {picked && <PointDialog values={picked} onClose={() => setPicked(null)} />}
    </div>
  );
}
