import { useState } from "preact/hooks";
import { Banner } from "../components/layout";
import { useApp } from "../state/app";
import type { StudyState } from "../state/study";

/**
 * Why the latest run ended early. It is about the study as it then was, so it goes with the next change.
 * What became of a real engine stays, on every page, until it is closed.
 */
export function RunOutcome({ study }: { study?: StudyState }) {
  const run = useApp().runs.status.value;
  const [closed, setClosed] = useState(0);
  if (!run || run.number === closed || (run.state !== "failed" && run.state !== "cancelled")) return null;

  const isOfStudy = study?.name === run.study && study.version === run.version;
  const isShownAsProblem = run.message !== "" && run.message === study?.problem;
  if (!run.drives_bench && !isOfStudy) return null;

  let text =
    isShownAsProblem && !run.drives_bench
      ? "The run stopped at the mistake that is named here."
      : run.message;
  if (run.state === "cancelled") {
    text = run.drives_bench
      ? `The test was stopped. ${text}`
      : "The run was cancelled. Earlier results are untouched.";
  }
  const isBad = run.state === "failed" || text.includes("CHECK THE ENGINE");
  return (
    <Banner tone={isBad ? "bad" : "info"}>
      <span>{text}</span>
      <button type="button" class="quiet" onClick={() => setClosed(run.number)}>
        Close
      </button>
    </Banner>
  );
}
