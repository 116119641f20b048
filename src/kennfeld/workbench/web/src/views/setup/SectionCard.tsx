import { Button } from "../../components/Button";
import { Banner, Card } from "../../components/layout";
import { SchemaForm } from "../../forms/SchemaForm";
import type { Setting } from "../../forms/shapes";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";

/** All the settings of one section. */
export function SectionCard({ section }: { section: Setting }) {
  const { notices } = useApp();
  const study = useStudy();
  const { key, label, help } = section;
  const { mistakes, problem, problem_section } = study.state.value;

  async function remove(): Promise<void> {
    await study.set([key], null);
    study.drafts.discardWithin([key]);
    notices.show(`“${label}” was removed. Undo brings it back.`);
  }

  // Mistakes of single keys show at their fields.
  const own = mistakes
    .filter(({ path }) => path.length === 1 && path[0] === key)
    .map(({ message }) => message);
  if (mistakes.length === 0 && problem_section === key) own.push(problem);
  const isThere = study.valueAt([key]) !== undefined;
  const action = isThere ? (
    <Button onClick={remove}>Remove this section</Button>
  ) : (
    <Button kind="primary" onClick={() => study.set([key], {})}>
      Add this section
    </Button>
  );
  return (
    <Card title={label} actions={action}>
      <p class="step-text">{help}</p>
      <div class="stack">
        {isThere && <SchemaForm path={[key]} />}
        {own.map((message) => (
          <Banner key={message} tone="warning">
            {message}
          </Banner>
        ))}
      </div>
    </Card>
  );
}
