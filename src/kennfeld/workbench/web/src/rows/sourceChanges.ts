import type { Study } from "../state/study";
import type { Change, Path } from "../state/values";

/** The changes that set a key within `[data]` or `[logs]`, which may so far be just a file's name. */
export function sourceChanges(study: Study, path: Path, value: unknown): Change[] {
  const section = path.slice(0, 1);
  const file = study.valueAt(section);
  const asTable = typeof file === "string" ? [{ path: section, value: { file } }] : [];
  return [...asTable, { path, value }];
}
