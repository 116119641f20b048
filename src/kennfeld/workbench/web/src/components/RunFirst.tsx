import { useStudy } from "../state/study";
import { Button } from "./Button";
import { Empty, Loading } from "./layout";

/** Stands in for results that no run has given yet. `what` says what will show here. */
export function RunFirst({ what }: { what: string }) {
  const study = useStudy();
  return (
    <Empty title="Nothing to show yet">
      <p>{what}</p>
      {study.isRunning.value ? (
        <Loading what="Running" />
      ) : (
        <Button kind="primary" onClick={study.run}>
          Run the study
        </Button>
      )}
    </Empty>
  );
}
