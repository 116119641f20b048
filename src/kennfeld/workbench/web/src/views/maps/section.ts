import type { Study } from "../../state/study";
import type { CalibrateKeys } from "./roles";

/** The study's `[calibrate]` as it stands. */
export function sectionOf(study: Study): CalibrateKeys {
  return (study.valueAt(["calibrate"]) ?? {}) as CalibrateKeys;
}
