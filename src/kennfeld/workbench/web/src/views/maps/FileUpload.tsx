import { useState } from "preact/hooks";
import { answer } from "../../api/client";
import { Loading } from "../../components/layout";
import { useApp } from "../../state/app";

/** Copies files into the served folder, one after the other, and tells the name that each gets there. */
export function FileUpload({ label, onUploaded }: { label: string; onUploaded: (name: string) => void }) {
  const { api, notices } = useApp();
  const [current, setCurrent] = useState("");

  async function upload(input: HTMLInputElement): Promise<void> {
    const files = [...(input.files ?? [])];
    input.value = "";
    try {
      for (const file of files) {
        setCurrent(file.name);
        const params = { query: { name: file.name } };
        const saved = await answer(
          api.PUT("/api/upload", { params, body: file as never, bodySerializer: () => file }),
        );
        onUploaded(saved.name);
      }
    } finally {
      setCurrent("");
    }
  }

  return (
    <div class="row">
      <label class="row">
        {label}
        <input
          type="file"
          multiple
          onChange={({ currentTarget }) => notices.attempt(() => upload(currentTarget))}
        />
      </label>
      {current && <Loading what={`Copying ${current}`} />}
    </div>
  );
}
