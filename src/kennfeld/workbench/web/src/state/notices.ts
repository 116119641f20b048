/** The one message below the header. It goes when the next action succeeds, or when it is closed. */
import { signal } from "@preact/signals";
import { Refusal } from "../api/client";

interface Notice {
  tone: "info" | "bad";
  text: string;
}

export function createNotices() {
  const current = signal<Notice | null>(null);
  return {
    current,
    show(text: string, tone: Notice["tone"] = "info"): void {
      current.value = { tone, text };
    },
    clear(): void {
      current.value = null;
    },
    /** Do what the user asked for, and show a refusal. Tells whether it was done. */
    async attempt(action: () => unknown): Promise<boolean> {
      current.value = null;
      try {
        await action();
        return true;
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        current.value = { tone: "bad", text: error.message };
        return false;
      }
    },
  };
}
