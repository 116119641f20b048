/** The settings of tables that are fitted to data, as when one is corrected from a log. */
import { useFolder } from "../../api/useFolder";
import { Button } from "../../components/Button";
import { Card } from "../../components/layout";
import { Checkbox } from "../../forms/choices";
import { FilePicker } from "../../forms/FilePicker";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import { isTable } from "../../state/values";
import { A2lPicker } from "./A2lPicker";
import { type Label, LabelPicker, useLabels } from "./LabelPicker";
import { TableRules } from "./TableRules";

const RULES = [
  "resolution",
  "max_change",
  "min_hits",
  "range",
  "max_step",
  "monotonic",
  "smoothness",
  "x",
  "y",
];

export function FitSetup() {
  const { router } = useApp();
  const study = useStudy();
  const folder = useFolder();
  const labels = useLabels();
  const tables = study.valueAt(["model", "tables"]);
  const fitted = Object.keys(isTable(tables) ? tables : {});
  const others = labels.data?.filter((each) => each.kind !== "value" && !fitted.includes(each.label)) ?? [];

  return (
    <Card title="Tables to fit" class="maps-setup">
      <FilePicker
        label="Dataset to correct"
        value={study.valueAt(["ecu", "dataset"]) as string | undefined}
        endings={folder.data?.dataset_endings ?? []}
        onChange={(file) => (file ? study.set(["ecu", "dataset"], file) : study.set(["ecu"], null))}
      />
      {study.valueAt(["ecu", "dataset"]) && <A2lPicker section="ecu" />}
      {labels.error && <p class="problem">{labels.error}</p>}
      {fitted.map((label) => (
        <div key={label} class="input-role">
          <div class="input-head">
            <strong>{label}</strong>
            <Button
              kind="quiet"
              label={`Remove ${label}`}
              onClick={() => study.set(["model", "tables", label], null)}
            >
              Remove
            </Button>
          </div>
          <TableRules path={["model", "tables", label]} name={label} keys={RULES} />
        </div>
      ))}
      {others.length > 0 && (
        <p class="row">
          Fit a table of the dataset:
          <LabelPicker
            title="Pick a table to fit"
            labels={others}
            onPick={({ label }: Label) => study.set(["model", "tables", label], {})}
          />
        </p>
      )}
      <Checkbox
        label="Fit again after each change"
        checked={router.param("solve") !== "no"}
        onChange={(isWanted) => router.setParams({ solve: isWanted ? null : "no" })}
      />
      <p>
        <a href={router.href("setup", { section: "model" })}>All settings of the fit</a>
      </p>
    </Card>
  );
}
