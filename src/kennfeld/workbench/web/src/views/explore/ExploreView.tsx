import "./explore.css";
import { useEffect } from "preact/hooks";
import { answer } from "../../api/client";
import { useQuery } from "../../api/useQuery";
import { Empty, Loading } from "../../components/layout";
import { RunFirst } from "../../components/RunFirst";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import { Contours } from "./Contours";
import { createExplorer, type Explorer } from "./explorer";
import { IntersectionPlots } from "./IntersectionPlots";
import { type Point, pointFrom, pointParam } from "./point";

export function ExploreView() {
  const lastRun = useStudy().state.value.last_run;
  if (!lastRun?.files.some((file) => file.name === "model.kfm")) {
    return <RunFirst what="Once a model is fitted, drag its inputs here and watch every response." />;
  }
  return <OfModel runId={lastRun.id} />;
}

function OfModel({ runId }: { runId: string }) {
  const { api, router } = useApp();
  const study = useStudy();
  const { params } = study;

  async function open(): Promise<Explorer> {
    const load = (at: Point) => answer(api.POST("/api/explore", { params, body: { at } }));
    const frame = await answer(api.GET("/api/explore", { params }));
    const point = pointFrom(router.param("at"), frame.inputs);
    return createExplorer(frame, { point, found: await load(point) }, load);
  }
  const { data: explorer, error } = useQuery(open, [runId, study.state.value.version]);

  const settled = explorer?.settled.value;
  useEffect(() => {
    if (settled) router.setParams({ at: pointParam(settled) });
  }, [settled, router]);

  if (error) return <Empty title="Nothing to explore">{error}</Empty>;
  if (!explorer) return <Loading />;
  return (
    <div class="stack">
      <IntersectionPlots explorer={explorer} />
      {explorer.frame.inputs.length > 1 && <Contours explorer={explorer} />}
    </div>
  );
}
