import { Card } from "../../components/layout";
import { Comparison } from "./Comparison";

/** The comparison as a page of its own, where there are no maps or no study. */
export function CompareDatasets() {
  return (
    <Card title="Compare datasets">
      <Comparison />
    </Card>
  );
}
