import { useEffect, useState } from "preact/hooks";
import { answer, Refusal, type Schemas } from "../../api/client";
import { Button } from "../../components/Button";
import { Dialog } from "../../components/Dialog";
import { FileButton } from "../../components/FileButton";
import { Banner, Loading } from "../../components/layout";
import { Checkbox, Select } from "../../forms/choices";
import { hasEnding } from "../../forms/fileNames";
import { Labelled } from "../../forms/Labelled";
import { useApp } from "../../state/app";
import { JOBS, type Job } from "./jobs";
import { useFileDrop } from "./useFileDrop";
import { useUploads } from "./useUploads";

type ReadOptions = Record<string, string>;

interface Props {
  job: Job;
  dropped?: File[];
  folder: Schemas["FolderOut"];
  onClose: () => void;
}

/** Asks for a job's data files, and for how to read them if that cannot be told from the files. */
export function NewStudyDialog({ dropped, folder, onClose, ...first }: Props) {
  const { api, router } = useApp();
  const [job, setJob] = useState(first.job);
  const [chosen, setChosen] = useState<string[]>([]);
  const [options, setOptions] = useState<ReadOptions>({});
  const [sheets, setSheets] = useState<string[]>([]);
  const [refusal, setRefusal] = useState("");
  const [wasRefused, setWasRefused] = useState(false);
  const [isReading, setReading] = useState(false);

  function choose(name: string, isChosen: boolean): void {
    setChosen((names) => [...names.filter((other) => other !== name), ...(isChosen ? [name] : [])]);
    setRefusal("");
    setSheets([]);
    setOptions(({ sheet: _, ...others }) => others);
  }

  const uploads = useUploads((name) => {
    if (hasEnding(name, [".dbc"])) setOptions((others) => ({ ...others, dbc: name }));
    else choose(name, true);
  });
  useFileDrop(true, uploads.add);
  useEffect(() => uploads.add(dropped ?? []), []);

  async function create(given: ReadOptions): Promise<void> {
    setOptions(given);
    setRefusal("");
    setReading(true);
    const filled = Object.fromEntries(Object.entries(given).filter(([, value]) => value));
    try {
      const made = await answer(
        api.POST("/api/new/study", { body: { job: job.key, files: chosen, options: filled } }),
      );
      setSheets(made.sheets);
      if (made.study) router.go("setup", { study: made.study });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      setRefusal(error.message);
      setWasRefused(true);
    } finally {
      setReading(false);
    }
  }

  const inFolder = folder.files.filter((name) => hasEnding(name, folder.data_endings));
  const files = [...new Set([...uploads.names.filter((name) => !hasEnding(name, [".dbc"])), ...inFolder])];
  const databases = [...new Set([...uploads.names, ...folder.files])].filter((name) =>
    hasEnding(name, [".dbc"]),
  );
  const isReady = chosen.length > 0 && !uploads.sending && !isReading;
  const createButton = (
    <Button kind="primary" disabled={!isReady} onClick={() => create(options)}>
      Create the study
    </Button>
  );

  return (
    <Dialog title={dropped ? "A new study" : job.title} onClose={onClose} actions={createButton}>
      <div class="stack">
        {dropped && <JobChoice job={job} onChoose={setJob} />}
        <p class="muted">{job.files} CSV, Excel, MDF, MATLAB, TDMS, Parquet and CAN logs are read.</p>
        <div class="row">
          <FileButton label="Upload files…" multiple onFiles={uploads.add} />
          <span class="muted">or drop them here{files.length > 0 && ", or tick files of the folder"}.</span>
        </div>
        <div class="file-list">
          {files.map((name) => (
            <Checkbox
              key={name}
              label={name}
              checked={chosen.includes(name)}
              onChange={(isOn) => choose(name, isOn)}
            />
          ))}
        </div>
        {uploads.sending && (
          <p class="loading" role="status">
            <progress aria-label="Upload" value={uploads.sending.share} /> Copying {uploads.sending.name}…
          </p>
        )}
        {isReading && <Loading what="Reading the data" />}
        {[...uploads.refusals, refusal].filter(Boolean).map((text) => (
          <Banner key={text} tone="bad">
            {text}
          </Banner>
        ))}
        {sheets.length > 0 && (
          <Banner>
            Which sheet holds the data?
            {sheets.map((sheet) => (
              <Button key={sheet} disabled={!isReady} onClick={() => create({ ...options, sheet })}>
                {sheet}
              </Button>
            ))}
          </Banner>
        )}
        {wasRefused && <ReadSettings options={options} databases={databases} onChange={setOptions} />}
      </div>
    </Dialog>
  );
}

function JobChoice({ job, onChoose }: { job: Job; onChoose: (job: Job) => void }) {
  const jobs = JOBS.filter((each) => each.files);
  return (
    <Select
      label="Job"
      value={job.key}
      options={jobs.map((each) => ({ value: each.key, label: each.title }))}
      onChange={(key) => onChoose(jobs.find((each) => each.key === key) ?? job)}
    />
  );
}

const FOUND = { value: "", label: "As found" };
const CHOICES = {
  decimal: { label: "Decimal sign", options: [FOUND, ".", ","] },
  day_first: {
    label: "Dates",
    options: [FOUND, { value: "true", label: "Day first" }, { value: "false", label: "Month first" }],
  },
  delimiter: { label: "Delimiter", options: [FOUND, ",", ";", { value: "\t", label: "Tab" }, "|"] },
};
const TEXTS = { header_row: "Header row", sheet: "Sheet", encoding: "Encoding" };

interface ReadSettingsProps {
  options: ReadOptions;
  databases: string[];
  onChange: (options: ReadOptions) => void;
}

/** The settings that the reader's messages ask for. */
function ReadSettings({ options, databases, onChange }: ReadSettingsProps) {
  const set = (key: string, value: string) => onChange({ ...options, [key]: value });
  const dbc = { label: "DBC file", options: [{ value: "", label: "None" }, ...databases] };
  return (
    <div class="read-settings">
      {Object.entries({ ...CHOICES, dbc }).map(([key, choice]) => (
        <Select key={key} {...choice} value={options[key] ?? ""} onChange={(value) => set(key, value)} />
      ))}
      {Object.entries(TEXTS).map(([key, label]) => (
        <Labelled key={key} label={label}>
          {(attributes) => (
            <input
              {...attributes}
              type="text"
              placeholder="As found"
              value={options[key] ?? ""}
              onInput={(event) => set(key, event.currentTarget.value)}
            />
          )}
        </Labelled>
      ))}
    </div>
  );
}
