import { Empty } from "../../components/layout";

export function MapsView() {
  return <Empty title="Maps" />;
}
