import { useState } from "preact/hooks";
import { messageOf, Refusal } from "../api/client";
import { uploadFile } from "../api/upload";
import { useFolder } from "../api/useFolder";
import { Button } from "../components/Button";
import { Dialog } from "../components/Dialog";
import { FileButton } from "../components/FileButton";
import { Banner, Loaded } from "../components/layout";
import { useApp } from "../state/app";
import { useStudy } from "../state/study";
import { TEXT } from "./codecs";
import { hasEnding, relativeToStudy } from "./fileNames";
import type { LabelProps } from "./Labelled";
import { TextField } from "./TextField";

interface Props extends LabelProps {
  /** As for `TextField`. Default: the label. */
  id?: string;
  /** Relative to the study. */
  value: string | null | undefined;
  endings: readonly string[];
  onChange: (name: string | null) => unknown;
  placeholder?: string;
  problem?: string;
}

/** A file's name: typed, picked from the folder, or that of a file which is uploaded now. */
export function FilePicker({ endings, onChange, ...field }: Props) {
  const [isBrowsing, setBrowsing] = useState(false);
  return (
    <TextField {...field} id={field.id ?? field.label} codec={TEXT} onCommit={onChange}>
      <Button label={`Browse for ${field.label}`} onClick={() => setBrowsing(true)}>
        Browse…
      </Button>
      {isBrowsing && <FileDialog endings={endings} onPick={onChange} onClose={() => setBrowsing(false)} />}
    </TextField>
  );
}

interface DialogProps {
  endings: readonly string[];
  onPick: (name: string) => unknown;
  onClose: () => void;
}

function FileDialog({ endings, onPick, onClose }: DialogProps) {
  const { token } = useApp();
  const study = useStudy();
  const folder = useFolder();
  const [sent, setSent] = useState<number | null>(null);
  const [error, setError] = useState("");

  /** The page's own bar of messages lies behind the dialog. */
  async function take(name: () => Promise<string> | string): Promise<void> {
    setError("");
    try {
      await onPick(relativeToStudy(await name(), study.name));
      onClose();
    } catch (failure) {
      if (!(failure instanceof Refusal)) throw failure;
      setError(messageOf(failure));
      setSent(null);
    }
  }

  function upload(file: File): Promise<string> {
    if (!hasEnding(file.name, endings)) throw new Refusal(`${file.name} is not one of: ${endings.join(" ")}`);
    setSent(0);
    return uploadFile(file, { token, study: study.name, onProgress: setSent });
  }

  const uploadButton = (
    <FileButton
      label="Upload a file…"
      endings={endings}
      onFiles={([file]) => file && take(() => upload(file))}
    />
  );
  return (
    <Dialog title="Choose a file" onClose={onClose} actions={uploadButton}>
      <Loaded query={folder}>
        {({ files }) => {
          const matching = files.filter((name) => hasEnding(name, endings));
          if (!matching.length) return <p class="muted">The folder has no such file yet. Upload one.</p>;
          return (
            <div class="file-list">
              {matching.map((name) => (
                <Button key={name} kind="quiet" onClick={() => take(() => name)}>
                  {name}
                </Button>
              ))}
            </div>
          );
        }}
      </Loaded>
      {sent !== null && <progress aria-label="Upload" value={sent} />}
      {error && <Banner tone="bad">{error}</Banner>}
    </Dialog>
  );
}
