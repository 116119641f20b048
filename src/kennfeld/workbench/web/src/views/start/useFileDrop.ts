import { useEffect, useRef, useState } from "preact/hooks";

/** Take files that are dropped anywhere on the page. Tells whether some are being dragged over it. */
export function useFileDrop(isActive: boolean, onFiles: (files: File[]) => unknown): boolean {
  const [isDragging, setDragging] = useState(false);
  const latest = useRef(onFiles);
  latest.current = onFiles;

  useEffect(() => {
    if (!isActive) return;
    const listening = new AbortController();
    const { signal } = listening;
    function onDragOver(event: DragEvent): void {
      event.preventDefault();
      setDragging(true);
    }
    function onDrop(event: DragEvent): void {
      event.preventDefault();
      setDragging(false);
      const files = [...(event.dataTransfer?.files ?? [])];
      if (files.length) void latest.current(files);
    }
    addEventListener("dragover", onDragOver, { signal });
    addEventListener("dragleave", () => setDragging(false), { signal });
    addEventListener("drop", onDrop, { signal });
    return () => listening.abort();
  }, [isActive]);
  return isDragging;
}
