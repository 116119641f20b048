/** The browser may still be reading the blob when the click returns. */
const KEEP_BLOB_MS = 60_000;

/** Hand a file to the browser. Ask for the blob with `parseAs: "blob"`. */
export function saveAs(blob: Blob, name: string): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), KEEP_BLOB_MS);
}
