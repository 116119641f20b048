import { useState } from "preact/hooks";
import { uploadFile } from "../../api/upload";
import { useFolder } from "../../api/useFolder";
import { FileButton } from "../../components/FileButton";
import { Loading } from "../../components/layout";
import { useApp } from "../../state/app";

/** Copies datasets into the served folder, one after the other, and tells the name that each gets there. */
export function DatasetUpload({ onUploaded }: { onUploaded: (name: string) => void }) {
  const { token, router, notices } = useApp();
  const datasetEndings = useFolder().data?.dataset_endings ?? [];
  const [current, setCurrent] = useState("");

  async function upload(files: File[]): Promise<void> {
    try {
      for (const file of files) {
        setCurrent(file.name);
        onUploaded(await uploadFile(file, { token, study: router.study.value || undefined }));
      }
    } finally {
      setCurrent("");
    }
  }

  return (
    <div class="row">
      <FileButton
        label="Add datasets…"
        endings={[...datasetEndings, ".a2l"]}
        multiple
        onFiles={(files) => notices.attempt(() => upload(files))}
      />
      {current && <Loading what={`Copying ${current}`} />}
    </div>
  );
}
