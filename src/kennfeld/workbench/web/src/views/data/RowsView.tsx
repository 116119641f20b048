/** The Data view: channels and filters at the left; the rows that they give, in plots and a table, at the right. */

import { useMemo, useState } from "preact/hooks";
import { answer } from "../../api/client";
import { saveAs } from "../../api/download";
import { Button } from "../../components/Button";
import { Banner, Card, Empty, Loading } from "../../components/layout";
import { counted } from "../../components/numbers";
import { RunFirst } from "../../components/RunFirst";
import { Tabs } from "../../components/Tabs";
import type { Data, Rows } from "../../rows/Rows";
import { useFreshRows, useRows } from "../../rows/RowsProvider";
import { SelectionBar } from "../../rows/SelectionBar";
import { RowTable } from "../../rows/table/RowTable";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import type { Table } from "../../state/values";
import { Channels } from "./Channels";
import { Excluded, exclusionsIn, Filters, Steps } from "./LeftOut";
import { LogBrowser } from "./LogBrowser";
import { channelNamed, rolesIn } from "./roles";
import { ScatterMatrix } from "./ScatterMatrix";
import { SteadyPoints } from "./SteadyPoints";
import { SweepBrowser } from "./SweepBrowser";
import "./data.css";

/** How many channels are plotted at first. The plot names the others. */
const MAX_PLOTTED_ROLES = 12;
const MAX_PLOTTED_WITHOUT_ROLES = 6;

export function RowsView() {
  const study = useStudy();
  const state = useRows();
  const rows = useFreshRows();
  if (state.error.value) return <Banner tone="bad">{state.error.value}</Banner>;
  if (rows === undefined) return <Loading what="Reading the data" />;

  const content = study.state.value.content as Table;
  const section = rows ? rows.data.section : sectionWithFiles(content);
  if (!rows && !section) return <NoData content={content} />;
  const data = rows?.data ?? null;
  const plotted = state.plotted.value ?? (data ? plottedAtFirst(data, content) : []);
  const canBeSteady = Boolean(data?.logs.length) || study.valueAt(["data", "steady"]) !== undefined;
  return (
    <div class="data-view">
      <div class="stack data-settings">
        {data && (
          <Channels
            data={data}
            plotted={plotted}
            onPlot={(names) => {
              state.plotted.value = names;
            }}
          />
        )}
        {section && <Excluded section={section} />}
        {section === "data" && canBeSteady && <SteadyPoints data={data} />}
        {section && <Filters section={section} />}
        {data && <Steps data={data} />}
      </div>
      {rows ? <RowsPanel rows={rows} plotted={plotted} /> : <Unreadable />}
    </div>
  );
}

function RowsPanel({ rows, plotted }: { rows: Rows; plotted: readonly string[] }) {
  const study = useStudy();
  const { selection, tab: chosenTab } = useRows();
  const { data } = rows;
  const content = study.state.value.content;
  const exclusions = useMemo(() => exclusionsIn(study, data.section ?? "data"), [content, data.section]);

  const scatterTab = { value: "scatter", label: "Scatter plots" };
  const timeTabs = data.logs.length > 0 ? [{ value: "time", label: "Over time" }] : [];
  const sweepTabs = content.sweeps ? [{ value: "sweeps", label: "Sweeps" }] : [];
  const tabs = data.section === "logs" ? [...timeTabs, scatterTab] : [...sweepTabs, scatterTab, ...timeTabs];
  const tab = (tabs.find(({ value }) => value === chosenTab.value) ?? tabs[0] ?? scatterTab).value;

  const [enlarged, setEnlarged] = useState<"plots" | "table" | null>(null);
  const enlargeButton = (part: "plots" | "table") => (
    <Button
      kind="quiet"
      label={enlarged === part ? "Show both plots and table" : `Enlarge the ${part}`}
      onClick={() => setEnlarged(enlarged === part ? null : part)}
    >
      {enlarged === part ? "Show both" : "Enlarge"}
    </Button>
  );
  const tableActions = (
    <>
      <Downloads rows={rows} />
      {enlargeButton("table")}
    </>
  );

  const amount = counted(data.count, data.are_steady_points ? "steady point" : "row");
  return (
    <div class="data-rows" data-enlarged={enlarged}>
      <section class="card data-plots" aria-label="Plots">
        <Tabs
          label="Plots"
          tabs={tabs}
          chosen={tab}
          onChoose={(value) => {
            chosenTab.value = value;
          }}
        />
        <div class="plots-actions">{enlargeButton("plots")}</div>
        {!data.is_prepared && (
          <Banner tone="warning">A filter has a mistake, so these are all the rows as they were read.</Banner>
        )}
        {!data.section && study.isStale.value && (
          <Banner tone="warning">The last run made these rows, and the study has changed since.</Banner>
        )}
        {tab === "scatter" && <ScatterMatrix rows={rows} plotted={plotted} />}
        {tab === "time" && <LogBrowser rows={rows} plotted={plotted} exclusions={exclusions} />}
        {tab === "sweeps" && <SweepBrowser rows={rows} />}
      </section>
      <Card title={`${data.source}: ${amount}`} class="data-table" actions={tableActions}>
        <RowTable
          rows={rows}
          selection={selection.value}
          onSelect={(next) => {
            selection.value = next;
          }}
        />
      </Card>
      <SelectionBar rows={rows} />
    </div>
  );
}

function Downloads({ rows }: { rows: Rows }) {
  const { api } = useApp();
  const { are_steady_points: areSteadyPoints, is_prepared: isPrepared } = rows.data;

  async function download(ending: "csv" | "xlsx"): Promise<void> {
    const query = { ...rows.store.query, ending };
    const blob = await answer(api.GET("/api/data/table", { params: { query }, parseAs: "blob" }));
    saveAs(blob, `${areSteadyPoints ? "steady-points" : "rows"}.${ending}`);
  }

  const title = "This table, after all filters and exclusions";
  return (
    <>
      <Button kind="quiet" title={title} disabled={!isPrepared} onClick={() => download("csv")}>
        Download CSV
      </Button>
      <Button kind="quiet" title={title} disabled={!isPrepared} onClick={() => download("xlsx")}>
        Download Excel
      </Button>
    </>
  );
}

function Unreadable() {
  const { router } = useApp();
  return (
    <Empty title="The data cannot be read">
      <p>{useStudy().state.value.problem}</p>
      <a href={router.href("setup")}>Change the file, or how it is read, in Setup</a>
    </Empty>
  );
}

function NoData({ content }: { content: Table }) {
  const { router } = useApp();
  if (content.simulate || content.bench || content.pressure) {
    return <RunFirst what="The run makes this study’s rows. They will show here." />;
  }
  if (content.drive || content.transient) {
    return (
      <Empty title="No measured data">
        <p>This study’s trips come from a virtual engine.</p>
        <a href={router.href("models")}>See them under Models</a>
      </Empty>
    );
  }
  return (
    <Empty title="No data yet">
      <p>Tables and logs show here once the study has a file of measurements.</p>
      <a href={router.href("setup")}>Add one in Setup</a>
    </Empty>
  );
}

function sectionWithFiles(content: Table): Data["section"] {
  if (content.logs) return "logs";
  return content.data && !content.pressure ? "data" : null;
}

function plottedAtFirst(data: Data, content: Table): string[] {
  const varying = data.channels.filter(
    (channel) => channel.is_numeric && channel.minimum !== channel.maximum,
  );
  const names = varying.map(({ name }) => name);
  const { inputs, outputs } = rolesIn(content);
  const ofModel = [...new Set([...inputs, ...outputs].flatMap((name) => channelNamed(name, names) ?? []))];
  return ofModel.length > 1 ? ofModel.slice(0, MAX_PLOTTED_ROLES) : names.slice(0, MAX_PLOTTED_WITHOUT_ROLES);
}
