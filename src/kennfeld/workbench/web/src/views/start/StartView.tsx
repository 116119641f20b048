import { Empty } from "../../components/layout";

export function StartView() {
  return <Empty title="Start" />;
}
