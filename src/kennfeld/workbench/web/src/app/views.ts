/** The views of an open study, in the order of the work. */
import type { ComponentType } from "preact";
import { RowsView } from "../views/data/RowsView";
import { ExploreView } from "../views/explore/ExploreView";
import { MapsView } from "../views/maps/MapsView";
import { ModelsView } from "../views/models/ModelsView";
import { OptimiseView } from "../views/optimise/OptimiseView";
import { PlanView } from "../views/plan/PlanView";
import { ResultsView } from "../views/results/ResultsView";
import { SetupView } from "../views/setup/SetupView";

interface View {
  /** As the URL has it. */
  key: string;
  title: string;
  component: ComponentType;
  /** Does it show the last run? The frame then says when that is out of date. */
  showsResults: boolean;
}

export const VIEWS: readonly View[] = [
  { key: "setup", title: "Setup", component: SetupView, showsResults: false },
  { key: "plan", title: "Plan", component: PlanView, showsResults: true },
  { key: "data", title: "Data", component: RowsView, showsResults: false },
  { key: "models", title: "Models", component: ModelsView, showsResults: true },
  { key: "explore", title: "Explore", component: ExploreView, showsResults: true },
  { key: "optimise", title: "Optimise", component: OptimiseView, showsResults: true },
  { key: "maps", title: "Maps", component: MapsView, showsResults: false },
  { key: "results", title: "Results", component: ResultsView, showsResults: true },
];
