/** The Models view: which model each response got and how good it is, then its residuals, then the rest. */

import { answer, type Schemas } from "../../api/client";
import { useQuery } from "../../api/useQuery";
import { Card, Empty, Loaded } from "../../components/layout";
import { RunFirst } from "../../components/RunFirst";
import { Tabs } from "../../components/Tabs";
import { SchemaForm } from "../../forms/SchemaForm";
import { useFreshRows } from "../../rows/RowsProvider";
import { SelectionBar } from "../../rows/SelectionBar";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import type { Table } from "../../state/values";
import { rolesIn } from "../data/roles";
import { RestOfReport } from "./RestOfReport";
import { RowResiduals } from "./RowResiduals";
import { type Score, Scores } from "./Scores";
import { TripResiduals } from "./TripResiduals";
import "./models.css";

export function ModelsView() {
  const { api, router } = useApp();
  const study = useStudy();
  const { content, last_run: lastRun } = study.state.value;
  const query = useQuery(() => answer(api.GET("/api/models", { params: study.params })), [lastRun?.id]);

  if (!content.model && !content.thermal) {
    return (
      <Empty title="No model yet">
        <p>A model predicts responses from inputs. Give the channels these roles first.</p>
        <a href={router.href("data")}>Go to Data</a>
      </Empty>
    );
  }
  return (
    <div class="stack models-view">
      <Loaded query={query}>
        {(scores) => (
          <>
            {scores && <Outcome scores={scores} />}
            {!lastRun && (
              <RunFirst what="The model of each response will show here, with its error on unseen data." />
            )}
          </>
        )}
      </Loaded>
      <FitSettings content={content as Table} />
      <RestOfReport />
    </div>
  );
}

function Outcome({ scores: { method, responses, simulated } }: { scores: Schemas["ScoresOut"] }) {
  const { router } = useApp();
  const study = useStudy();
  const isStale = study.isStale.value;
  const isAutomatic = study.valueAt(["model"]) && (study.valueAt(["model", "kind"]) ?? "auto") === "auto";
  const score = responses.find(({ name }) => name === router.param("response")) ?? responses[0];
  const title = responses.length === 1 ? "The model" : "The models";
  const staleMark = isStale && <span class="standing warning">Out of date</span>;
  return (
    <>
      <Card title={simulated ? `${title}, from simulated data` : title} actions={staleMark}>
        <Scores scores={responses} />
        <p class="help">
          {isAutomatic &&
            !isStale &&
            "Several kinds competed for each response, and the best won, alone or in a weighted mean. "}
          All figures are from data that neither the fit nor the choice of model saw: {method}.
        </p>
      </Card>
      {score && (
        <Card title="Residuals" actions={staleMark}>
          {responses.length > 1 && (
            <Tabs
              label="Response"
              tabs={responses.map(({ name }) => ({ value: name, label: name }))}
              chosen={score.name}
              onChoose={(response) => router.setParams({ response })}
            />
          )}
          <Residuals score={score} />
        </Card>
      )}
    </>
  );
}

function Residuals({ score }: { score: Score }) {
  const { api } = useApp();
  const study = useStudy();
  const rows = useFreshRows() ?? null;
  // The answer keeps its score, so that the points of one response are never shown in the unit of another.
  const query = useQuery(async () => {
    const params = { query: { ...study.params.query, response: score.name } };
    return { score, residuals: await answer(api.GET("/api/models/residuals", { params })) };
  }, [score, rows?.data.digest]);
  return (
    <div class="residuals" aria-busy={query.isLoading}>
      <Loaded query={query}>
        {({ score, residuals: { points, trips } }) =>
          points ? (
            <RowResiduals score={score} points={points} />
          ) : (
            <TripResiduals {...{ score, rows, trips }} />
          )
        }
      </Loaded>
      {rows && <SelectionBar rows={rows} />}
    </div>
  );
}

function FitSettings({ content }: { content: Table }) {
  const { router } = useApp();
  const { section, inputs, outputs } = rolesIn(content);
  if (!section) return null;
  const isDynamic = Boolean(content.logs || content.drive || content.transient);
  return (
    <Card
      title="What is fitted"
      actions={<a href={router.href("setup", { section })}>All settings of the fit</a>}
    >
      <p>
        {outputs.join(", ") || "No response yet"} from {inputs.join(", ") || "no input yet"}.{" "}
        <a href={router.href("data")}>Change the roles</a>
      </p>
      <div class="fit-settings">
        <SchemaForm path={[section]} only={[section === "thermal" ? "model" : "kind"]} />
        {!isDynamic && <SchemaForm path={["validation"]} only={["groups"]} />}
      </div>
    </Card>
  );
}
