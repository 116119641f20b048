/** Datasets side by side: files, the study's own maps and its variants. It works without a study too. */
import "./maps.css";
import { useContext, useState } from "preact/hooks";
import { answer, type Schemas } from "../../api/client";
import { useQuery } from "../../api/useQuery";
import { Banner, Loaded, Loading } from "../../components/layout";
import { Checkbox, Select } from "../../forms/choices";
import { Blocks } from "../../report/Blocks";
import { Overview } from "../../report/Overview";
import { useApp } from "../../state/app";
import { StudyContext } from "../../state/study";
import { DatasetUpload } from "./DatasetUpload";
import { useReturns } from "./useReturns";

type Choice = Schemas["DatasetChoice"];
type Candidate = Schemas["Candidate"];

const keyOf = ({ kind, name }: Choice) => `${kind}:${name}`;

/** The choice as the URL keeps it. No file name on Windows holds a bar. */
export function choicesParam(choices: Choice[]): string {
  return choices.map(keyOf).join("|");
}

function titleOf({ choice, is_base }: Candidate): string {
  if (choice.kind === "study") return "The maps of this study";
  if (choice.kind === "variant") return `Variant “${choice.name}”`;
  return is_base ? `${choice.name}, the base` : choice.name;
}

export function Comparison() {
  const { api, router } = useApp();
  const study = useContext(StudyContext);
  const [uploads, setUploads] = useState(0);
  const returns = useReturns();
  const state = study?.state.value;
  const studyKey = `${state?.version} ${state?.last_run?.id} ${state?.last_run?.is_current} ${uploads}`;
  const offer = useQuery(
    () => answer(api.GET("/api/comparison", { params: { query: study ? { study: study.name } : {} } })),
    [studyKey, returns],
  );

  const chosenKeys = () => router.param("datasets")?.split("|").filter(Boolean) ?? [];
  function choose(key: string, isChosen: boolean): void {
    const others = chosenKeys().filter((other) => other !== key);
    router.setParams({ datasets: (isChosen ? [...others, key] : others).join("|") });
  }
  function onUploaded(name: string): void {
    if (name.toLowerCase().endsWith(".a2l")) router.setParams({ a2l: name });
    else choose(keyOf({ kind: "file", name }), true);
    setUploads((count) => count + 1);
  }

  return (
    <Loaded query={offer}>
      {({ candidates, descriptions, obstacle }) => {
        const chosen = chosenKeys().flatMap((key) => candidates.filter((each) => keyOf(each.choice) === key));
        const audit = !obstacle && router.param("audit") !== "no";
        return (
          <div class="stack comparison">
            <fieldset>
              <legend>Datasets. The others are compared with the one that you tick first.</legend>
              {candidates.map((candidate) => (
                <div key={keyOf(candidate.choice)}>
                  <Checkbox
                    label={titleOf(candidate)}
                    checked={chosen.includes(candidate)}
                    onChange={(isChosen) => choose(keyOf(candidate.choice), isChosen)}
                  />{" "}
                  {candidate === chosen[0] && <strong>reference</strong>}{" "}
                  <span class="muted">{candidate.problem}</span>
                </div>
              ))}
              <DatasetUpload onUploaded={onUploaded} />
            </fieldset>
            {!audit && descriptions.length > 0 && (
              <Select
                label="A2L file that describes them"
                value={router.param("a2l") ?? ""}
                options={[
                  { value: "", label: study ? "that of the study, if any" : "none" },
                  ...descriptions,
                ]}
                onChange={(a2l) => router.setParams({ a2l: a2l || null })}
              />
            )}
            {obstacle ? (
              <p class="muted">Only their differences are shown. {obstacle}</p>
            ) : (
              <Checkbox
                label="Audit them against this study's limits, on its model"
                checked={audit}
                onChange={(isWanted) => router.setParams({ audit: isWanted ? null : "no" })}
              />
            )}
            {chosen.length >= (audit ? 1 : 2) && (
              <Result
                datasets={chosen.map((each) => each.choice)}
                audit={audit}
                filesKey={`${studyKey} ${JSON.stringify(chosen)}`}
              />
            )}
          </div>
        );
      }}
    </Loaded>
  );
}

/** `filesKey` changes whenever the study or one of the datasets does. */
function Result({ datasets, audit, filesKey }: { datasets: Choice[]; audit: boolean; filesKey: string }) {
  const { api, router } = useApp();
  const study = useContext(StudyContext);
  const a2l = router.param("a2l") ?? null;
  const { data, error, isLoading } = useQuery(
    () => answer(api.POST("/api/comparison", { body: { study: study?.name ?? null, datasets, audit, a2l } })),
    [choicesParam(datasets), audit, a2l, filesKey],
  );
  // An earlier comparison must not pass for that of the present choice.
  if (isLoading) return <Loading what="Comparing" />;
  if (!data) return <Banner tone="bad">{error}</Banner>;
  return (
    <>
      {data.reports.map((report, position) => (
        <div key={position}>
          <Overview overview={report.overview} />
          <Blocks blocks={report.sections.flatMap((section) => section.blocks)} />
        </div>
      ))}
      <div>
        <h3>The same on the command line, in the workbench's folder</h3>
        {data.commands.map((command) => (
          <p key={command}>
            <code>{command}</code>
          </p>
        ))}
      </div>
    </>
  );
}
