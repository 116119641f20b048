import { Empty } from "../../components/layout";

export function SetupView() {
  return <Empty title="Setup" />;
}
