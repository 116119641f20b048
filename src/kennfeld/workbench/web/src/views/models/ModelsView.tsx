import { Empty } from "../../components/layout";

export function ModelsView() {
  return <Empty title="Models" />;
}
