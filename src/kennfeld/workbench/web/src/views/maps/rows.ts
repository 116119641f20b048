// Identities for the items of a list of texts, so that a field stays with its item when others come and go.

export interface Row {
  id: number;
  text: string;
}

/** An item keeps its row by its text. One whose text has changed takes over the next row that is left. */
export function matchedRows(before: Row[], texts: string[], newId: () => number): Row[] {
  const left = [...before];
  const unchanged = texts.map((text) => {
    const position = left.findIndex((row) => row.text === text);
    return position < 0 ? undefined : left.splice(position, 1)[0];
  });
  return texts.map((text, position) => unchanged[position] ?? { id: left.shift()?.id ?? newId(), text });
}
