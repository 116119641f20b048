import { useState } from "preact/hooks";
import { Button } from "../components/Button";
import { Dialog } from "../components/Dialog";
import { Checkbox } from "../forms/choices";
import { useApp } from "../state/app";
import { type BenchQuestion, useStudy } from "../state/study";

/** No engine moves until the user has seen what will be run, and has said that the bench is ready. */
export function BenchConfirmation({ question }: { question: BenchQuestion }) {
  const { runs, router } = useApp();
  const study = useStudy();
  const [isReady, setReady] = useState(false);
  const { test, version } = question;

  function close(): void {
    study.benchQuestion.value = null;
  }

  async function start(): Promise<void> {
    close();
    try {
      await runs.driveBench(study.name, version);
    } finally {
      await study.reload(); // it is refused if the file has changed
    }
    router.go("plan");
  }

  const action = (
    <Button kind="primary" disabled={!isReady} onClick={start}>
      Drive the bench
    </Button>
  );
  return (
    <Dialog title="This will move the engine" onClose={close} actions={action}>
      <dl class="facts">
        <dt>Adapter</dt>
        <dd>{test.adapter}</dd>
        <dt>Constraints</dt>
        <dd>{test.constraints.join("; ") || "None"}</dd>
        <dt>Protective limits</dt>
        <dd>{test.protect.join("; ")}</dd>
      </dl>
      <FactorTable factors={test.factors} />
      <p>
        The engine first goes to the safe settings, from wherever it is. It returns to them at the end, and if
        you stop the test. <strong>Closing this page does not stop the test.</strong>
      </p>
      <Checkbox
        label="The bench is ready, and its own protection is active"
        checked={isReady}
        onChange={setReady}
      />
    </Dialog>
  );
}

function FactorTable({ factors }: { factors: BenchQuestion["test"]["factors"] }) {
  return (
    <table>
      <thead>
        <tr>
          <th>Factor</th>
          <th>Safe setting</th>
          <th>Range</th>
          <th>Unit</th>
        </tr>
      </thead>
      <tbody>
        {factors.map(({ name, safe, low, high, unit }) => (
          <tr key={name}>
            <td>{name}</td>
            <td>{safe ?? "missing"}</td>
            <td>{`${low} to ${high}`}</td>
            <td>{unit}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
