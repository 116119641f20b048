import "./start.css";
import { useState } from "preact/hooks";
import { answer, type Schemas } from "../../api/client";
import { useFolder } from "../../api/useFolder";
import { Button } from "../../components/Button";
import { Card, Loaded } from "../../components/layout";
import { useApp } from "../../state/app";
import { JOBS, type Job, MAPS_JOB } from "./jobs";
import { NewStudyDialog } from "./NewStudyDialog";
import { useFileDrop } from "./useFileDrop";

type Folder = Schemas["FolderOut"];

export function StartView() {
  const { api, router } = useApp();
  const [begun, setBegun] = useState<{ job: Job; dropped?: File[] } | null>(null);
  const folder = useFolder([begun === null]);
  const isDragging = useFileDrop(begun === null, (dropped) => setBegun({ job: MAPS_JOB, dropped }));

  async function beginAtOnce(job: Job["key"], section: string | null = null): Promise<void> {
    const { study } = await answer(api.POST("/api/new/study", { body: { job, files: [], options: {} } }));
    router.go("setup", { study, section });
  }
  const begin = (job: Job) => (job.files ? setBegun({ job }) : beginAtOnce(job.key));

  return (
    <div class={isDragging ? "start dragging" : "start"}>
      <section class="jobs">
        <h1>What do you want to do?</h1>
        <div class="choices">
          {JOBS.map((job) => (
            <Button key={job.key} onClick={() => begin(job)}>
              <strong>{job.title}</strong>
              <span>{job.purpose}</span>
            </Button>
          ))}
          <Button onClick={() => router.go("compare")}>
            <strong>Compare datasets</strong>
            <span>See which labels and cells differ between two ECU datasets.</span>
          </Button>
        </div>
        <p class="muted">
          Or drop data files anywhere on this page. For anything else, such as a thermal model, a transient
          plan or a simulator, add its section to a study or{" "}
          <Button kind="quiet" onClick={() => beginAtOnce("study", "add-section")}>
            begin with an empty one
          </Button>
        </p>
      </section>
      <Loaded query={folder}>
        {(found) => (
          <>
            <Studies folder={found} />
            <Demos folder={found} />
            {begun && <NewStudyDialog {...begun} folder={found} onClose={() => setBegun(null)} />}
          </>
        )}
      </Loaded>
    </div>
  );
}

function Studies({ folder }: { folder: Folder }) {
  const { router } = useApp();
  const studies = folder.files.filter((name) => name.endsWith(".toml"));
  return (
    <Card title={`Studies in the folder “${folder.name}”`}>
      {studies.length === 0 && (
        <p class="muted">There are none yet. Each job makes one, as a file in this folder.</p>
      )}
      <ul class="plain-list">
        {studies.map((study) => (
          <li key={study}>
            <a href={router.href("", { study })}>{study}</a>
          </li>
        ))}
      </ul>
    </Card>
  );
}

function Demos({ folder }: { folder: Folder }) {
  const { api, router } = useApp();
  async function copy(name: string): Promise<void> {
    const study = await answer(api.POST("/api/new/demo", { body: { name } }));
    router.go("setup", { study: study.name });
  }
  return (
    <Card title="Try a demo">
      <div class="file-list">
        {Object.entries(folder.demos).map(([name, title]) => (
          <Button key={name} kind="quiet" onClick={() => copy(name)}>
            {title}
          </Button>
        ))}
      </div>
    </Card>
  );
}
