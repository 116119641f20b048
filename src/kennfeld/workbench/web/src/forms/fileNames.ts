/** File names. The server's are relative to its folder, and those in a study to the study. */

export function relativeToStudy(file: string, study: string): string {
  const from = study.split("/").slice(0, -1);
  const to = file.split("/");
  while (from.length > 0 && to.length > 1 && from[0] === to[0]) {
    from.shift();
    to.shift();
  }
  return [...from.map(() => ".."), ...to].join("/");
}

export function hasEnding(name: string, endings: readonly string[]): boolean {
  return endings.some((ending) => name.toLowerCase().endsWith(ending));
}
