/** Keeping the study under a name, and going back to one that was kept. */
import { useState } from "preact/hooks";
import { answer, type Schemas } from "../../api/client";
import { useQuery } from "../../api/useQuery";
import { Button } from "../../components/Button";
import { Loaded } from "../../components/layout";
import { useQuestion } from "../../components/useQuestion";
import { Labelled } from "../../forms/Labelled";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import { choicesParam } from "./Comparison";
import { useReturns } from "./useReturns";

type Variant = Schemas["VariantOut"];

export function Variants() {
  const { api, router, notices } = useApp();
  const study = useStudy();
  const { ask, dialog } = useQuestion();
  const [name, setName] = useState("");
  const [changeCount, setChangeCount] = useState(0);
  const { version, last_run } = study.state.value;
  const { params } = study;
  const returns = useReturns();
  const variants = useQuery(
    () => answer(api.GET("/api/variants", { params })),
    [version, last_run?.id, changeCount, returns],
  );

  async function keep(): Promise<void> {
    await study.amend((version) =>
      answer(api.POST("/api/variants", { params, body: { version, name: name.trim() } })),
    );
    setName("");
    setChangeCount((count) => count + 1);
  }

  async function restore(variant: Variant): Promise<void> {
    const isKept = variants.data?.some((each) => each.differences.length === 0 && !each.problem);
    const body = <p>The present settings are kept as no variant. Only Undo brings them back.</p>;
    if (!isKept && !(await ask({ title: `Restore “${variant.name}”?`, body, answers: ["Restore"] }))) return;
    await study.amend((version) =>
      answer(api.POST("/api/variants/restore", { params, body: { version, name: variant.name } })),
    );
  }

  async function remove({ name }: Variant): Promise<void> {
    const body = (
      <p>Its study file and its results are moved to a folder of deleted variants. Nothing is erased.</p>
    );
    if (!(await ask({ title: `Delete “${name}”?`, body, answers: ["Delete"] }))) return;
    const folder = await answer(
      api.DELETE("/api/variants", { params: { query: { study: study.name, name } } }),
    );
    setChangeCount((count) => count + 1);
    notices.show(`“${name}” is now in ${folder}. To get it back, move what is there beside the study.`);
  }

  function compare(variant: Variant): void {
    const datasets = choicesParam([
      { kind: "variant", name: variant.name },
      { kind: "study", name: "this study" },
    ]);
    router.go("maps", { part: "compare", datasets });
  }

  const canKeep = Boolean(last_run?.is_current) && !study.isRunning.value;
  const help = canKeep
    ? "A variant is a copy of the study file beside it, with its results. The command line runs it too."
    : "A variant is kept with its results, so run the study first.";
  return (
    <div class="stack">
      <Labelled label="Name of a new variant" help={help}>
        {(attributes) => (
          <>
            <input
              {...attributes}
              class="variant-name"
              type="text"
              autocomplete="off"
              placeholder="such as low NOx"
              value={name}
              onInput={(event) => setName(event.currentTarget.value)}
              onKeyDown={(event) => event.key === "Enter" && notices.attempt(keep)}
            />
            <Button kind="primary" onClick={keep} disabled={!canKeep || !name.trim()}>
              Keep this variant
            </Button>
          </>
        )}
      </Labelled>
      <Loaded query={variants}>
        {(list) =>
          list.length > 0 && (
            <table class="variants">
              <thead>
                <tr>
                  <th scope="col">Variant</th>
                  <th scope="col">Its result, by its own limits</th>
                  <th scope="col">Its settings that differ from this study's</th>
                  <th scope="col">Actions</th>
                </tr>
              </thead>
              <tbody>
                {list.map((variant) => (
                  <VariantRow
                    key={variant.name}
                    variant={variant}
                    onRestore={restore}
                    onCompare={compare}
                    onDelete={remove}
                  />
                ))}
              </tbody>
            </table>
          )
        }
      </Loaded>
      {dialog}
    </div>
  );
}

interface RowProps {
  variant: Variant;
  onRestore: (variant: Variant) => unknown;
  onCompare: (variant: Variant) => unknown;
  onDelete: (variant: Variant) => unknown;
}

function VariantRow({ variant, onRestore, onCompare, onDelete }: RowProps) {
  const { router } = useApp();
  const { name, file, differences, result, problem } = variant;
  return (
    <tr>
      <th scope="row">
        {name}
        <br />
        <a href={router.href("maps", { study: file })} title="Open it as a study of its own">
          {file.split("/").at(-1)}
        </a>
      </th>
      <td>
        <span class="problem">{problem}</span>
        {result.map((line) => (
          <div key={line}>{line}</div>
        ))}
      </td>
      <td>
        {differences.length === 0 && <span class="muted">none</span>}
        {differences.map((difference) => (
          <div key={difference}>{difference}</div>
        ))}
      </td>
      <td>
        <div class="row">
          <Button
            label={`Compare with ${name}`}
            onClick={() => onCompare(variant)}
            disabled={Boolean(problem)}
          >
            Compare
          </Button>
          <Button label={`Restore ${name}`} onClick={() => onRestore(variant)} disabled={!differences.length}>
            Restore
          </Button>
          <Button kind="quiet" label={`Delete ${name}`} onClick={() => onDelete(variant)}>
            Delete
          </Button>
        </div>
      </td>
    </tr>
  );
}
