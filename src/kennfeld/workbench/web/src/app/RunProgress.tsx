import { Button } from "../components/Button";
import { useApp } from "../state/app";

/** The run in progress. Cancel stands apart from Run, where a double click on that cannot reach it. */
export function RunProgress() {
  const { runs, router } = useApp();
  const status = runs.status.value;
  if (!status || !runs.isRunning.value) return null;

  const [task, progress] = Object.entries(status.tasks).findLast(([, each]) => each.done < each.total) ?? [];
  const isCancelling = status.state === "cancelling";
  const stopping = status.drives_bench ? "Returning to the safe settings" : "Stopping";
  const study = status.study === router.study.value ? "" : `${status.study}: `;
  return (
    <div class="run-progress">
      <span role="status">
        {study}
        {isCancelling ? stopping : (task ?? "Running")}…
      </span>
      {progress?.done ? (
        <progress aria-label="Progress of the run" max={progress.total} value={progress.done} />
      ) : (
        <progress key="unknown" aria-label="Progress of the run" />
      )}
      <Button onClick={runs.cancel} disabled={isCancelling}>
        Cancel
      </Button>
    </div>
  );
}
