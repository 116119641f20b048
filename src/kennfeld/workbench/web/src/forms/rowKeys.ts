/**
 * Lasting identities for the rows of a list whose items have none.
 *
 * A row keeps its key, and so its field and the focus, while it is edited and while others come and go.
 */
export class RowKeys {
  private rows: { key: number; text: string }[] = [];
  private nextKey = 0;

  /** The key of each of these items. An item that is not as it was is taken for an edited one. */
  keysOf(texts: readonly string[]): number[] {
    const unmatched = [...this.rows];
    const take = (position: number) => (position < 0 ? undefined : unmatched.splice(position, 1)[0]?.key);
    const unchanged = texts.map((text) => take(unmatched.findIndex((row) => row.text === text)));
    this.rows = texts.map((text, at) => ({ text, key: unchanged[at] ?? take(0) ?? this.nextKey++ }));
    return this.rows.map((row) => row.key);
  }

  /** Where the row stands among these items. If it is gone, what was typed into it belongs at the end. */
  positionOf(key: number, texts: readonly string[]): number {
    const position = this.keysOf(texts).indexOf(key);
    return position < 0 ? texts.length : position;
  }
}
