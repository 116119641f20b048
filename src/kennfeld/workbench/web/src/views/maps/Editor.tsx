/** The tables of the last run, one at a time, with what their audit found and their files. */
import { answer } from "../../api/client";
import { useQuery } from "../../api/useQuery";
import { Button } from "../../components/Button";
import { Banner } from "../../components/layout";
import { Tabs } from "../../components/Tabs";
import { Downloads } from "../../report/Downloads";
import { Plot } from "../../report/Plot";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import type { Maps, MapsStore, MapTable } from "./store";
import { CHANGE, TableEditor } from "./TableEditor";

interface Props {
  store: MapsStore;
  maps: Maps;
}

const FILES_ID = "files-of-maps";

export function showFiles(): void {
  const files = document.getElementById(FILES_ID);
  files?.scrollIntoView({ block: "end" });
  files?.querySelector("button")?.focus({ preventScroll: true });
}

function tabLabel(table: MapTable, isStale: boolean): string {
  const isBroken = !isStale && Object.keys(table.broken).length > 0;
  return `${table.label}${table.edited.length ? " ✎" : ""}${isBroken ? " ⚠" : ""}`;
}

export function Editor({ store, maps }: Props) {
  const { router } = useApp();
  const study = useStudy();
  const table = maps.tables.find((each) => each.label === router.param("map")) ?? maps.tables[0];
  if (!table) return null;
  const tabs = maps.tables.map((each) => ({ value: each.label, label: tabLabel(each, maps.is_stale) }));
  const judgement = maps.is_stale ? null : maps.judgement;
  // The run's own cautions do not know of later edits.
  const run = study.state.value.last_run;
  const cautions = (run?.is_current ? run.overview.cautions : judgement?.cautions) ?? [];
  const isSettled = !store.isChecking.value && !store.hasRefusedText.value && !store.error.value;
  const hasFiles = maps.files.length > 0 && isSettled;

  // The key gives each table a selection of its own, and a new one if its axes change.
  return (
    <div class={maps.is_stale ? "stack stale-maps" : "stack"}>
      <div>
        <Tabs label="Tables" tabs={tabs} chosen={table.label} onChoose={(map) => router.setParams({ map })} />
        <TableEditor key={`${table.label} ${table.x} ${table.y}`} store={store} table={table} />
      </div>
      {judgement && judgement.findings.length > 0 && (
        <Banner tone="bad">
          <ul>
            {judgement.findings.map((finding) => (
              <li key={finding}>{finding}</li>
            ))}
          </ul>
        </Banner>
      )}
      {!maps.is_stale && <EditActions store={store} maps={maps} />}
      <TablePlots table={table} />
      {cautions.length > 0 && (
        <div>
          <h3>Before you rely on them</h3>
          {run?.is_current && run.overview.verdict?.tone !== "bad" && <p>{run.overview.verdict?.sentence}</p>}
          <ul>
            {cautions.map((caution) => (
              <li key={caution}>{caution}</li>
            ))}
          </ul>
        </div>
      )}
      {hasFiles && (
        <div id={FILES_ID}>
          <h3>Files</h3>
          <Downloads names={[...maps.files, "confirmation.csv"]} />
        </div>
      )}
    </div>
  );
}

function EditActions({ store, maps }: Props) {
  const count = maps.tables.reduce((sum, table) => sum + table.edited.length, 0);
  if (count === 0) return null;
  return (
    <div class="row">
      <span>{count === 1 ? "1 cell was" : `${count} cells were`} edited by hand.</span>
      <Button onClick={() => store.act(() => ({ kind: "lock_edits" }))}>
        Lock the edits and solve again
      </Button>
      <Button onClick={() => store.act(() => ({ kind: "drop_edits" }))}>Take all edits back</Button>
    </div>
  );
}

function TablePlots({ table }: { table: MapTable }) {
  const { api, router } = useApp();
  const study = useStudy();
  const change = router.param("layer") === CHANGE;
  // Stale maps keep their `table`, and so their plots.
  const { data: figures } = useQuery(() => {
    const query = { study: study.name, label: table.label, change };
    return answer(api.GET("/api/maps/figures", { params: { query } }));
  }, [table, change]);
  return (
    <div class="map-plots">
      {figures?.map((figure, position) => (
        <Plot key={position} figure={figure} />
      ))}
    </div>
  );
}
