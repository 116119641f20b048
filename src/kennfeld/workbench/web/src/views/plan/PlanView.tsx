import { Empty } from "../../components/layout";

export function PlanView() {
  return <Empty title="Plan" />;
}
