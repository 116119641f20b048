import { useEffect, useState } from "preact/hooks";
import { answer, type Schemas } from "../../api/client";
import { useQuery } from "../../api/useQuery";
import { Button } from "../../components/Button";
import { Banner, Card, Loaded } from "../../components/layout";
import { shown, withUnit } from "../../components/numbers";
import { useQuestion } from "../../components/useQuestion";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";

type Test = Schemas["LiveTestOut"];

const POLL_MS = 1000;
const PURPOSES: Record<string, string> = { step: "Step", run: "Run", safe: "Safe settings" };

/** The live test as its journal tells it, with the buttons that start and stop it. */
export function LiveTest() {
  const { api, runs, notices } = useApp();
  const study = useStudy();
  const isRunning = study.isRunning.value;
  const [polls, setPolls] = useState(0);
  const test = useQuery(
    () => answer(api.GET("/api/live", { params: study.params })),
    [study.state.value.version, isRunning, runs.status.value?.number, polls],
  );
  useEffect(() => {
    if (!isRunning || test.isLoading) return;
    const timer = setTimeout(() => setPolls(polls + 1), POLL_MS);
    return () => clearTimeout(timer);
  }, [isRunning, test.isLoading, polls]);

  const { ask, dialog } = useQuestion();

  async function setReadingsAside(): Promise<void> {
    const kept = await answer(api.POST("/api/live/anew", { params: study.params }));
    notices.show(`The earlier readings are now in ${kept.name}.`);
    setPolls((count) => count + 1);
  }

  async function beginAnew(): Promise<void> {
    const body = (
      <p>The readings so far are kept in a file of their own, and the next test does not use them.</p>
    );
    if (!(await ask({ title: "Begin a new test?", body, answers: ["Set the readings aside"] }))) return;
    await setReadingsAside();
  }

  /** A run would only read the journal of a complete test, and so try none of the changes since. */
  async function rehearseAgain(): Promise<void> {
    await study.requireReady();
    await setReadingsAside();
    await study.run();
  }

  const hasBegun = Boolean(test.error || test.data?.readings.length);
  const isEditedMeanwhile = isRunning && runs.status.value?.version !== study.state.value.version;
  const isRehearsal = !study.hasAdapter.value;
  const rehearse = test.data?.is_complete ? rehearseAgain : study.run;
  let action = (
    <Button
      kind="primary"
      disabled={runs.isRunning.value}
      onClick={isRehearsal ? rehearse : study.driveBench}
    >
      {startLabel(isRehearsal, test.data)}
    </Button>
  );
  if (isRunning) {
    action = (
      <Button kind="danger" disabled={runs.status.value?.state === "cancelling"} onClick={runs.cancel}>
        Stop the test
      </Button>
    );
  }
  return (
    <Card title={isRehearsal ? "Live test, rehearsed on a virtual engine" : "Live test"} actions={action}>
      {isEditedMeanwhile && (
        <Banner tone="warning">
          The test goes on with the settings and limits that it started with. Stop and resume it to use your
          changes.
        </Banner>
      )}
      <Loaded query={test}>{(found) => <Journal test={found} isRunning={isRunning} />}</Loaded>
      {hasBegun && !isRunning && (
        <p>
          <Button onClick={beginAnew}>Begin a new test…</Button>
        </p>
      )}
      {dialog}
    </Card>
  );
}

function startLabel(isRehearsal: boolean, test: Test | undefined): string {
  if (isRehearsal) return test?.is_complete ? "Rehearse again" : "Rehearse the test";
  return test?.readings.length ? "Resume the test…" : "Start the test…";
}

function standing(test: Test, isRunning: boolean): string {
  if (test.is_complete)
    return `The test is complete, with ${test.run_count} runs. Changed factors and limits apply only to further runs, or to a new test.`;
  if (isRunning) return `${test.run_count} runs are measured so far.`;
  if (test.readings.length)
    return `The test was stopped after ${test.run_count} runs. It resumes from there.`;
  return "The test has not begun. Its readings will show here as they come.";
}

/** The channels of the readings, with those first that a protective limit names. */
function readingHeaders(test: Test): string[] {
  const all = [...new Set(test.readings.flatMap((reading) => Object.keys(reading.values)))];
  const isProtected = (header: string) => test.protect.join().includes(header.replace(/ \[.*/, ""));
  return [...all.filter(isProtected), ...all.filter((header) => !isProtected(header))];
}

function Journal({ test, isRunning }: { test: Test; isRunning: boolean }) {
  const headers = readingHeaders(test);
  const factors = test.factors.map(withUnit);
  return (
    <div class="stack">
      <p>{standing(test, isRunning)}</p>
      {test.faults.length > 0 && (
        <Banner tone="warning">The bench's latest fault: {test.faults.at(-1)}</Banner>
      )}
      {test.readings.length > 0 && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
        <section class="readings" aria-label="Latest readings" tabIndex={0}>
          <table>
            <thead>
              <tr>
                {["Time", "For", ...factors, ...headers].map((header, at) => (
                  <th key={at}>{header}</th>
                ))}
              </tr>
            </thead>
            <tbody>
              {test.readings.map((reading, at) => (
                <tr key={at}>
                  <td>{new Date(reading.time).toLocaleTimeString()}</td>
                  <td>
                    {PURPOSES[reading.purpose]}
                    {reading.remark && <div class="problem">{reading.remark}</div>}
                  </td>
                  {[...reading.settings, ...headers.map((header) => reading.values[header])].map(
                    (value, column) => (
                      <td key={column}>{shown(value)}</td>
                    ),
                  )}
                </tr>
              ))}
            </tbody>
          </table>
        </section>
      )}
    </div>
  );
}
