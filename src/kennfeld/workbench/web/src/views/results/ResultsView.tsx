import "./results.css";
import { Card, Loaded } from "../../components/layout";
import { RunFirst } from "../../components/RunFirst";
import { Tabs } from "../../components/Tabs";
import { Downloads } from "../../report/Downloads";
import { Overview } from "../../report/Overview";
import { type Section, SectionCards, useSections } from "../../report/Sections";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import { ModelExports } from "./ModelExports";

const TOPICS: Record<Section["topic"], string> = {
  result: "Results",
  model: "Models",
  data: "Data",
  plan: "Plan and simulation",
  provenance: "Provenance",
};

/** The whole report of the last run, and its files. */
export function ResultsView() {
  const study = useStudy();
  const lastRun = study.state.value.last_run;
  const sections = useSections({});
  if (!lastRun) return <RunFirst what="The verdict, the report and every file show here." />;
  return (
    <div class="results">
      <div class="stack">
        <Card title="Verdict">
          <Overview overview={lastRun.overview} isStale={study.isStale.value} />
        </Card>
        <Loaded query={sections}>{(all) => <ByTopic sections={all} />}</Loaded>
      </div>
      <div class="stack">
        <Card title="Files">
          <Downloads />
        </Card>
        {lastRun.files.some((file) => file.name === "model.kfm") && <ModelExports />}
      </div>
    </div>
  );
}

/** The sections come in reading order, so the first topic is what the study asked for. */
function ByTopic({ sections }: { sections: Section[] }) {
  const { router } = useApp();
  const topics = [...new Set(sections.map((section) => section.topic))];
  const chosen = topics.find((topic) => topic === router.param("topic")) ?? topics[0];
  if (!chosen) return null;
  return (
    <>
      <Tabs
        label="Parts of the report"
        tabs={topics.map((topic) => ({ value: topic, label: TOPICS[topic] }))}
        chosen={chosen}
        onChoose={(topic) => router.setParams({ topic })}
      />
      <div role="tabpanel" aria-label={TOPICS[chosen]}>
        <SectionCards sections={sections.filter((section) => section.topic === chosen)} />
      </div>
    </>
  );
}
