import type { ComponentChildren } from "preact";
import { answer, type Schemas } from "../api/client";
import { type Query, useQuery } from "../api/useQuery";
import { Card, Loaded } from "../components/layout";
import { useApp } from "../state/app";
import { useStudy } from "../state/study";
import { Blocks } from "./Blocks";
import type { OnPick } from "./plotly";

export type Section = Schemas["SectionOut"];

/** The sections with one of these keys of results.json, or one of these topics. Default: all. */
interface Wanted {
  keys?: string[];
  topics?: Section["topic"][];
}

/** Sections of the last run's report. There are none before the first run. */
export function useSections({ keys, topics }: Wanted): Query<Section[]> {
  const { api } = useApp();
  const study = useStudy();
  const runId = study.state.value.last_run?.id;
  const params = { query: { study: study.name, keys, topics } };
  return useQuery(
    async () => (runId ? answer(api.GET("/api/sections", { params })) : []),
    [runId, keys?.join(), topics?.join()],
  );
}

interface Props extends Wanted {
  onPick?: OnPick;
  /** Shown if the last run has no such section. */
  children?: ComponentChildren;
}

export function Sections({ onPick, children, ...wanted }: Props) {
  return (
    <Loaded query={useSections(wanted)}>
      {(sections) => (sections.length ? <SectionCards sections={sections} onPick={onPick} /> : children)}
    </Loaded>
  );
}

export function SectionCards({ sections, onPick }: { sections: Section[]; onPick?: OnPick }) {
  return (
    <div class="stack">
      {sections.map((section) => (
        <Card key={section.key + section.title} title={section.title}>
          <Blocks blocks={section.blocks} onPick={onPick} />
        </Card>
      ))}
    </div>
  );
}
