import { Empty } from "../../components/layout";

export function RowsView() {
  return <Empty title="Data" />;
}
