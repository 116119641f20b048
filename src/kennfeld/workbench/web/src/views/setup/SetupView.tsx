/** Every setting of the study: the steps of its job, its sections, and those that can be added. */
import "./setup.css";
import { Button } from "../../components/Button";
import { Card, Loaded } from "../../components/layout";
import { SchemaForm } from "../../forms/SchemaForm";
import type { StudyForms } from "../../forms/shapes";
import { useForms } from "../../forms/useForms";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import type { Table } from "../../state/values";
import { GuideSteps, RunCard } from "./GuideSteps";
import { SectionCard } from "./SectionCard";
import { guideFor, TO_RESULTS } from "./steps";

// Pages beside those of the sections. No section has a key with a hyphen.
const STEPS = "the-steps";
const GENERAL = "the-study";
const ADD = "add-section";

export function SetupView() {
  return <Loaded query={useForms()}>{(forms) => <Setup forms={forms} />}</Loaded>;
}

function Setup({ forms }: { forms: StudyForms }) {
  const { router } = useApp();
  const study = useStudy();
  const { content, mistakes, problem_section } = study.state.value;
  const guide = guideFor(content as Table);
  const sections = forms.sections.map((section) => section.setting);
  const wanted = router.param("section") ?? STEPS;
  const page = wanted === STEPS && !guide ? GENERAL : wanted;
  const section = sections.find((each) => each.key === page);

  function link(key: string, label: string) {
    const hasMistake = key === problem_section || mistakes.some((mistake) => mistake.path[0] === key);
    return (
      <a
        key={key}
        href={router.href("setup", { section: key })}
        aria-current={key === page ? "page" : undefined}
      >
        {label}
        {hasMistake && <span class="attention">to do</span>}
      </a>
    );
  }

  const listed = sections.filter(({ key }) => key in content || key === page);
  return (
    <div class="split setup">
      <nav aria-label="Sections">
        {guide && link(STEPS, "Steps")}
        {link(GENERAL, "Study")}
        <hr />
        {listed.map(({ key, label }) => link(key, label))}
        <hr />
        {link(ADD, "Add a section…")}
      </nav>
      {page === STEPS && guide && <GuideSteps guide={guide} />}
      {page === GENERAL && (
        <div class="stack">
          <Card title="Study">
            <SchemaForm path={[]} except={sections.map(({ key }) => key)} />
          </Card>
          <RunCard title="Run" result={TO_RESULTS} />
        </div>
      )}
      {page === ADD && <AddSection forms={forms} />}
      {section && <SectionCard key={section.key} section={section} />}
    </div>
  );
}

function AddSection({ forms }: { forms: StudyForms }) {
  const { router } = useApp();
  const study = useStudy();
  const missing = forms.sections.filter(({ setting }) => !(setting.key in study.state.value.content));
  const groups = [...new Set(missing.map((section) => section.group))];

  async function add(key: string): Promise<void> {
    await study.set([key], {});
    router.go("setup", { section: key });
  }

  return (
    <div>
      <h1>Add a section</h1>
      {groups.map((group) => (
        <section key={group}>
          <h2 class="group-title">{group}</h2>
          <div class="choices">
            {missing
              .filter((section) => section.group === group)
              .map(({ setting }) => (
                <Button key={setting.key} onClick={() => add(setting.key)}>
                  <strong>{setting.label}</strong>
                  <span>{setting.help}</span>
                </Button>
              ))}
          </div>
        </section>
      ))}
    </div>
  );
}
