/** The maps as the server last audited them, and the steps that change their cells. */
import { computed, signal } from "@preact/signals";
import { type Api, answer, messageOf, Refusal, type Schemas } from "../../api/client";
import type { Study, StudyState } from "../../state/study";

export type Maps = Schemas["MapsOut"];
export type MapTable = Schemas["MapTableOut"];
type Action = Schemas["CellRequest"]["action"];

/** The maps must be loaded again whenever this changes. An input file may change without the study. */
function keyOf({ version, last_run }: StudyState): string {
  return `${version} ${last_run?.id} ${last_run?.is_current}`;
}

export function createMapsStore(api: Api, study: Study) {
  const maps = signal<Maps | null>(null);
  const error = signal("");
  const waitingSteps = signal(0);

  const studyKey = computed(() => keyOf(study.state.value));
  const loadedKey = signal("");

  /** Stale maps come without their edits and locks, so those that are on show stay as they are. */
  function show(latest: Maps, key: string): void {
    const shown = maps.peek();
    const staysOnShow = latest.is_stale && shown?.run === latest.run;
    const next = staysOnShow ? { ...latest, tables: shown.tables, judgement: shown.judgement } : latest;
    if (JSON.stringify(next) !== JSON.stringify(shown)) maps.value = next;
    loadedKey.value = key;
    error.value = "";
  }

  async function load(): Promise<void> {
    if (studyKey.peek() !== loadedKey.peek()) await reload();
  }

  /** Once maps are edited their run is no longer current, so the key does not tell of new input files. */
  async function reload(): Promise<void> {
    const key = studyKey.peek();
    try {
      const latest = await answer(api.GET("/api/maps", { params: study.params }));
      if (key === studyKey.peek()) show(latest, key);
    } catch (failure) {
      if (!(failure instanceof Refusal)) throw failure;
      if (key === studyKey.peek()) error.value = messageOf(failure);
    }
  }

  /**
   * Make one step. It is worked out when its turn has come, from the maps as they are by then, so that
   * quick steps add up.
   */
  async function act(actionFor: (maps: Maps) => Action): Promise<void> {
    waitingSteps.value += 1;
    try {
      await study.amend(async (version) => {
        await load();
        const current = maps.peek();
        if (!current || error.peek()) throw new Refusal(error.peek());
        const body = { version, action: actionFor(current) };
        const result = await answer(api.POST("/api/maps/cells", { params: study.params, body }));
        show(result.maps, keyOf(result.state));
        return result.state;
      });
    } finally {
      waitingSteps.value -= 1;
    }
  }

  return {
    maps,
    error,
    studyKey,
    /** Is a newer audit on its way? The verdict on show then does not count. */
    isChecking: computed(() => waitingSteps.value > 0 || loadedKey.value !== studyKey.value),
    /** Is text on show that was refused? Neither the verdict nor the files know of it. */
    hasRefusedText: computed(() => study.drafts.refused.value.size > 0),
    load,
    reload,
    act,
  };
}

export type MapsStore = ReturnType<typeof createMapsStore>;
