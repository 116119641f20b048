import { Button } from "../../components/Button";
import { Card, Loading } from "../../components/layout";
import { SchemaForm } from "../../forms/SchemaForm";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import type { Guide } from "./steps";

/** A job's steps on one page, which ends in its run. */
export function GuideSteps({ guide }: { guide: Guide }) {
  const { router } = useApp();
  return (
    <div class="stack">
      <h1>{guide.title}</h1>
      {guide.steps.map(({ title, text, form, link, extra: Extra }, at) => (
        <Card
          key={title}
          title={`${at + 1}. ${title}`}
          actions={link && <a href={router.href(link.view)}>{link.label}</a>}
        >
          <p class="step-text">{text}</p>
          {form && <SchemaForm {...form} />}
          {Extra && <Extra />}
        </Card>
      ))}
      <RunCard title={`${guide.steps.length + 1}. Run`} result={guide.result} />
    </div>
  );
}

/** Runs the study, and leads to the view of its result. */
export function RunCard({ title, result }: { title: string; result: Guide["result"] }) {
  const { router } = useApp();
  const study = useStudy();

  async function runAndShow(): Promise<void> {
    await study.run();
    // The run will stop at a known mistake, and that is cured here.
    if (!study.state.peek().problem) router.go(result.view);
  }

  const isCurrent = study.state.value.last_run?.is_current;
  return (
    <Card title={title}>
      <div class="row">
        {study.isRunning.value && <Loading what="Running" />}
        {(isCurrent || study.isRunning.value) && <a href={router.href(result.view)}>{result.label}</a>}
        {!isCurrent && !study.isRunning.value && (
          <Button kind="primary" onClick={runAndShow}>
            Run the study
          </Button>
        )}
        <span class="muted">Every change is saved at once in {study.name}.</span>
      </div>
    </Card>
  );
}
