import { Empty } from "../../components/layout";

export function ExploreView() {
  return <Empty title="Explore" />;
}
