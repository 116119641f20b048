import { useEffect, useRef, useState } from "preact/hooks";
import { answer, Refusal } from "../../api/client";
import { uploadFile } from "../../api/upload";
import { useApp } from "../../state/app";

/** Uploads for a new study. Those that it does not use are deleted again when the component goes. */
export function useUploads(onUploaded: (name: string) => void) {
  const { api, token } = useApp();
  const [names, setNames] = useState<string[]>([]);
  const [sending, setSending] = useState<{ name: string; share: number } | null>(null);
  const [refusals, setRefusals] = useState<string[]>([]);
  const session = useRef({ names: [] as string[], isOver: false, queue: Promise.resolve() }).current;

  function discard(): void {
    if (!session.names.length) return;
    // It must also go out while the tab is closing. If it fails, a file merely stays.
    answer(api.POST("/api/upload/discard", { body: { files: session.names }, keepalive: true })).catch(
      () => {},
    );
  }

  useEffect(() => {
    addEventListener("pagehide", discard);
    return () => {
      removeEventListener("pagehide", discard);
      session.isOver = true;
      discard();
    };
  }, []);

  async function send(file: File): Promise<void> {
    if (session.isOver) return;
    const onProgress = (share: number) => setSending({ name: file.name, share });
    onProgress(0);
    try {
      const name = await uploadFile(file, { token, onProgress });
      session.names.push(name);
      if (session.isOver) return discard();
      setNames([...session.names]);
      onUploaded(name);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      setRefusals((earlier) => [...earlier, error.message]);
    } finally {
      setSending(null);
    }
  }

  function add(files: File[]): void {
    setRefusals([]);
    for (const file of files) session.queue = session.queue.then(() => send(file));
  }
  return { names, sending, refusals, add };
}
