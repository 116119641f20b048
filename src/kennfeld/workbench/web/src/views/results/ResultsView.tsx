import { Empty } from "../../components/layout";

export function ResultsView() {
  return <Empty title="Results" />;
}
