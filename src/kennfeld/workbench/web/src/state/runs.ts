/** The server's latest run, whichever tab started it. Its polling also tells whether the server is there. */
import { computed, signal } from "@preact/signals";
import { type Api, ApiError, answer, type Schemas } from "../api/client";

type RunStatus = Schemas["RunStatus"];

const RUNNING_POLL_MS = 200;
const IDLE_POLL_MS = 1500;

export function createRuns(api: Api) {
  const status = signal<RunStatus | null>(null);
  const isRunning = computed(() => ["running", "cancelling"].includes(status.value?.state ?? ""));
  /** Why the server cannot be reached; null while it can. */
  const disconnection = signal<ApiError | null>(null);
  let timer: ReturnType<typeof setTimeout> | undefined;

  function follow(latest: RunStatus | null): void {
    const known = status.peek();
    const isOvertaken = known && latest && latest.number < known.number;
    if (!isOvertaken && JSON.stringify(latest) !== JSON.stringify(known)) status.value = latest;
    clearTimeout(timer);
    timer = setTimeout(poll, isRunning.peek() ? RUNNING_POLL_MS : IDLE_POLL_MS);
  }

  async function poll(): Promise<void> {
    try {
      follow(await answer(api.GET("/api/run")));
      disconnection.value = null;
    } catch (error) {
      if (error instanceof ApiError && error.isDisconnected) disconnection.value = error;
      follow(null);
    }
  }
  void poll();

  return {
    status,
    isRunning,
    disconnection,
    async start(study: string): Promise<void> {
      follow(await answer(api.POST("/api/run", { params: { query: { study } } })));
    },
    /** `version` is that of the study which the user has confirmed. */
    async driveBench(study: string, version: string): Promise<void> {
      follow(await answer(api.POST("/api/live", { params: { query: { study } }, body: { version } })));
    },
    async cancel(): Promise<void> {
      follow(await answer(api.POST("/api/run/cancel")));
    },
  };
}
