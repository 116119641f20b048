/** The open study, as the server last reported it. The file is the only state; this is a copy of it. */
import { computed, signal } from "@preact/signals";
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { ApiError, answer, Refusal, type Schemas } from "../api/client";
import type { AppState } from "./app";
import { createDrafts } from "./drafts";
import { type Change, type Path, type Table, type Value, valueIn } from "./values";

export type StudyState = Schemas["StudyState"];

/** A live test that waits for the user's confirmation, and the version of the study that it is from. */
export interface BenchQuestion {
  test: Schemas["LiveTestOut"];
  version: string;
}

export function createStudy({ api, runs, notices }: AppState, first: StudyState) {
  const state = signal(first);
  const params = { query: { study: first.name } };
  const drafts = createDrafts(first.name);
  const waiting = signal(0);
  const benchQuestion = signal<BenchQuestion | null>(null);
  const valueAt = (path: Path): Value | undefined => valueIn(state.value.content as Table, path);
  const hasAdapter = computed(() => Boolean(valueAt(["bench", "function"]) ?? valueAt(["bench", "command"])));
  let queue: Promise<unknown> = Promise.resolve();

  /** Requests wait for each other, since each change must name the version that it changes. */
  function inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    waiting.value += 1;
    const done = queue.then(work).finally(() => {
      waiting.value -= 1;
    });
    queue = done.catch(() => {});
    return done;
  }

  async function load(): Promise<void> {
    const latest = await answer(api.GET("/api/study", { params }));
    if (JSON.stringify(latest) !== JSON.stringify(state.peek())) state.value = latest;
  }

  /** Send any request that changes the file and answers with the new state. */
  function amend(send: (version: string) => Promise<StudyState>): Promise<void> {
    return inTurn(async () => {
      try {
        state.value = await send(state.peek().version);
        notices.clear();
      } catch (error) {
        if (error instanceof ApiError && error.isConflict) await load();
        throw error;
      }
    });
  }

  /**
   * Save changes as one step to undo. Rejects with a `Refusal` if they cannot be made.
   * Changes that depend on the content are given as a function, which is called when their turn has come.
   */
  function change(changes: Change[] | (() => Change[])): Promise<void> {
    return amend((version) => {
      const wanted = typeof changes === "function" ? changes() : changes;
      const body = { version, changes: wanted.map((each) => ({ ...each, path: [...each.path] })) };
      return answer(api.POST("/api/study", { params, body }));
    });
  }

  /** Wait until all changes are saved, and refuse if what the user sees is not what would be run. */
  async function requireReady(): Promise<void> {
    await inTurn(load);
    const [draft] = drafts.refused.peek().values();
    if (draft)
      throw new Refusal(`The run waits for “${draft.label}”. Correct what you typed, or discard it.`);
    if (state.peek().mistakes.length) throw new Refusal("The run waits until the study is complete.");
  }

  async function benchAsItStands(): Promise<BenchQuestion> {
    const { version } = state.peek();
    return { version, test: await answer(api.GET("/api/live", { params })) };
  }

  /** Run the study. If that needs a real bench, the user is asked first. */
  async function run(): Promise<void> {
    await requireReady();
    const question = hasAdapter.peek() ? await benchAsItStands() : null;
    if (question && !question.test.is_complete) benchQuestion.value = question;
    else await runs.start(first.name);
  }

  /** Ask whether to start or to resume the live test. */
  async function driveBench(): Promise<void> {
    await requireReady();
    benchQuestion.value = await benchAsItStands();
  }

  return {
    name: first.name,
    /** The `params` of a request that needs no more than the study's name. */
    params,
    state,
    drafts,
    /** Are changes on their way to the file? */
    isSaving: computed(() => waiting.value > 0),
    isRunning: computed(() => runs.isRunning.value && runs.status.value?.study === first.name),
    /** Are there results that the study, as it stands, would not give? */
    isStale: computed(() => state.value.last_run?.is_current === false),
    /** Does the study name a real bench? */
    hasAdapter,
    benchQuestion,
    valueAt,
    change,
    set: (path: Path, value: unknown) => change([{ path, value }]),
    amend,
    undo: () => amend((version) => answer(api.POST("/api/study/undo", { params, body: { version } }))),
    reload: () => inTurn(load),
    requireReady,
    run,
    driveBench,
  };
}

export type Study = ReturnType<typeof createStudy>;

export const StudyContext = createContext<Study | null>(null);

export function useStudy(): Study {
  const study = useContext(StudyContext);
  if (!study) throw new Error("useStudy needs a StudyContext");
  return study;
}
