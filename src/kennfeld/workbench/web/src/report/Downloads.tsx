import "./report.css";
import { answer } from "../api/client";
import { saveAs } from "../api/download";
import { Button } from "../components/Button";
import { useApp } from "../state/app";
import { useStudy } from "../state/study";

/** The last run's files with these names, or all of them, each with what it is for. */
export function Downloads({ names }: { names?: readonly string[] }) {
  const { api } = useApp();
  const study = useStudy();
  const files = study.state.value.last_run?.files.filter((file) => names?.includes(file.name) ?? true) ?? [];
  if (files.length === 0) return null;

  async function download(name: string): Promise<void> {
    const params = { query: { study: study.name, name } };
    saveAs(await answer(api.GET("/api/file", { params, parseAs: "blob" })), name);
  }

  return (
    <>
      {study.isStale.value && <p class="muted">Run the study again to download its files.</p>}
      <ul class="downloads">
        {files.map(({ name, purpose }) => (
          <Download key={name} name={name} purpose={purpose} onClick={() => download(name)} />
        ))}
      </ul>
    </>
  );
}

/** An item of a list of downloads. It is off while the results are out of date. */
export function Download(props: { name: string; purpose: string; onClick: () => Promise<void> }) {
  const study = useStudy();
  return (
    <li>
      <Button label={`Download ${props.name}`} disabled={study.isStale.value} onClick={props.onClick}>
        ↓ {props.name}
      </Button>
      <span class="muted">{props.purpose}</span>
    </li>
  );
}
