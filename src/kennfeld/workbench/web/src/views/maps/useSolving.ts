/** Solving again as soon as a limit, a lock or another setting of the maps has changed. */
import { useEffect, useRef } from "preact/hooks";
import { useApp } from "../../state/app";
import { type Study, useStudy } from "../../state/study";
import { isTable } from "../../state/values";
import type { MapsStore } from "./store";

/** The study without the settings of its maps. A change here means new data or a new model. */
function basisOf(study: Study): string {
  const { calibrate: _calibrate, model, ...others } = study.state.value.content;
  const { tables: _tables, parameters: _parameters, ...fit } = isTable(model) ? model : {};
  return JSON.stringify([others, fit]);
}

/** A run that may drive a bench, or start a simulator of the user's, waits for the user. */
export function mayRunUnasked(study: Study): boolean {
  const hasOwnSimulator = study.valueAt(["simulate"]) && !study.valueAt(["simulate", "engine"]);
  return !study.valueAt(["bench"]) && !(hasOwnSimulator && study.valueAt(["suggest", "rounds"]));
}

/** Only changes that are made while current maps are on show start a run, and each at most one. */
export function useSolving(store: MapsStore, isWanted: boolean): void {
  const { runs, notices } = useApp();
  const study = useStudy();
  const handled = useRef<{ basis: string; version: string } | null>(null);

  const { version, problem } = study.state.value;
  const basis = basisOf(study);
  const maps = store.isChecking.value ? null : store.maps.value;
  const hasRefusedText = store.hasRefusedText.value;
  const mustWait = runs.isRunning.value || study.isSaving.value || hasRefusedText || Boolean(problem);

  useEffect(() => {
    if (!maps?.tables.length) return;
    if (!maps.is_stale) {
      handled.current = { basis, version };
      return;
    }
    const isNewChange = handled.current?.basis === basis && handled.current.version !== version;
    if (isNewChange && isWanted && !mustWait && mayRunUnasked(study)) {
      handled.current = { basis, version };
      void notices.attempt(study.run);
    }
  }, [maps, basis, version, mustWait, isWanted]);
}
