import { Empty } from "../../components/layout";

export function OptimiseView() {
  return <Empty title="Optimise" />;
}
