/** What the Data and Models views share: the study's rows, the selection, and the plotted channels. */

import { batch, signal } from "@preact/signals";
import { type ComponentChildren, createContext } from "preact";
import { useContext, useEffect, useMemo } from "preact/hooks";
import { type Api, ApiError, answer, messageOf, Refusal } from "../api/client";
import { useApp } from "../state/app";
import { type Study, useStudy } from "../state/study";
import { asList } from "../state/values";
import { asNumbers, ColumnStore, type Data, Rows } from "./Rows";
import { NOTHING, type Selection } from "./selection";
import { sourceChanges } from "./sourceChanges";

function createRowsState(api: Api, study: Study) {
  /** Undefined until they are loaded, and null if the study has none. */
  const rows = signal<Rows | null | undefined>(undefined);
  const error = signal("");
  const selection = signal(NOTHING);
  let latestRefresh = 0;

  function onFailure(failure: unknown): void {
    if (failure instanceof ApiError && failure.isConflict) {
      void refresh(); // the study or its files have changed in the meantime
    } else if (failure instanceof Refusal) {
      error.value = messageOf(failure);
    } else {
      throw failure;
    }
  }

  async function rowsOf(data: Data): Promise<Rows> {
    const earlier = rows.peek();
    if (earlier?.data.digest === data.digest) return new Rows(data, earlier.numbers, earlier.store);
    const store = new ColumnStore(api, { study: study.name, digest: data.digest }, onFailure);
    const [numbers] = await Promise.all([
      store.load({ kind: "rows" }),
      earlier && store.loadLike(earlier.store, data),
    ]);
    return new Rows(data, asNumbers(numbers) ?? new Float64Array(), store);
  }

  async function refresh(): Promise<void> {
    latestRefresh += 1;
    const thisRefresh = latestRefresh;
    try {
      const data = await answer(api.GET("/api/data", { params: study.params }));
      const fresh = data && (await rowsOf(data));
      if (thisRefresh !== latestRefresh) return;
      batch(() => {
        selection.value = carriedOver(selection.peek(), rows.peek(), fresh);
        rows.value = fresh;
        error.value = "";
      });
    } catch (failure) {
      if (thisRefresh === latestRefresh) onFailure(failure);
    }
  }

  /** Add the selection to the study's exclusions. */
  async function exclude(reason: string): Promise<void> {
    const current = rows.peek();
    const section = current?.data.section;
    if (!section) throw new Refusal("The study makes these rows itself, so they cannot be excluded.");
    const { rows: numbers, stretch } = selection.peek();
    const body = { rows: stretch ? [] : [...numbers], stretch, reason };
    const entries = await answer(
      api.POST("/api/data/exclusions", { params: { query: current.store.query }, body }),
    );
    const path = [section, "exclude"];
    await study.change(() => sourceChanges(study, path, [...asList(study.valueAt(path)), ...entries]));
    selection.value = NOTHING;
  }

  return {
    rows,
    error,
    selection,
    /** Null until the user chooses. */
    plotted: signal<readonly string[] | null>(null),
    /** Of the plots in the Data view; empty until the user chooses. */
    tab: signal(""),
    refresh,
    exclude,
  };
}

/** What is left of a selection in other rows. In other files, or as steady points, its numbers mean others. */
function carriedOver(selection: Selection, earlier: Rows | null | undefined, fresh: Rows | null): Selection {
  if (!earlier || !fresh) return NOTHING;
  if (earlier.numbers === fresh.numbers) return selection;
  const hasSameFiles = earlier.data.source === fresh.data.source;
  if (!hasSameFiles || earlier.data.are_steady_points !== fresh.data.are_steady_points) return NOTHING;
  return { ...selection, rows: new Set(fresh.numbers.filter((row) => selection.rows.has(row))) };
}

type RowsState = ReturnType<typeof createRowsState>;

const RowsContext = createContext<RowsState | null>(null);

export function RowsProvider({ children }: { children: ComponentChildren }) {
  const { api } = useApp();
  const study = useStudy();
  const state = useMemo(() => createRowsState(api, study), [api, study]);
  return <RowsContext.Provider value={state}>{children}</RowsContext.Provider>;
}

export function useRows(): RowsState {
  const state = useContext(RowsContext);
  if (!state) throw new Error("useRows needs a RowsProvider");
  return state;
}

/** For a view that shows rows: they are read when it opens, and after each change to the study. */
export function useFreshRows(): Rows | null | undefined {
  const state = useRows();
  const studyState = useStudy().state.value;
  useEffect(() => void state.refresh(), [state, studyState]);
  return state.rows.value;
}
