import "./components.css";

interface Props {
  label: string;
  endings?: readonly string[];
  multiple?: boolean;
  onFiles: (files: File[]) => unknown;
}

/** A file input that looks like a button. */
export function FileButton({ label, endings, multiple, onFiles }: Props) {
  function onChange({ currentTarget: input }: { currentTarget: HTMLInputElement }): void {
    const files = [...(input.files ?? [])];
    input.value = ""; // or the same file could not be chosen again
    if (files.length) void onFiles(files);
  }
  return (
    <label class="file-button">
      {label}
      <input
        type="file"
        class="visually-hidden"
        accept={endings?.join()}
        multiple={multiple}
        onChange={onChange}
      />
    </label>
  );
}
