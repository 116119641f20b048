import { useStudy } from "../../state/study";
import { LabelPicker, useLabels } from "../maps/LabelPicker";

/** Adds one of the dataset's curves or maps to those that are fitted. */
export function TableToFit() {
  const study = useStudy();
  const pathOf = (label: string) => ["model", "tables", label];
  const labels = useLabels().data ?? [];
  const others = labels.filter(({ kind, label }) => kind !== "value" && !study.valueAt(pathOf(label)));
  if (others.length === 0) return null;
  return (
    <p class="row">
      Pick a table from the dataset:
      <LabelPicker
        title="Pick a table to fit"
        labels={others}
        onPick={({ label }) => study.set(pathOf(label), {})}
      />
    </p>
  );
}
