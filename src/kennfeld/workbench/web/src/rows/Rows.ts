/** One state of the study's rows. Its columns are fetched when they are first asked for. */

import { signal } from "@preact/signals";
import { type Api, answer, type Schemas } from "../api/client";
import type { Column } from "./table/order";

export type Data = Schemas["DataOut"];

export interface LogTimes {
  readonly seconds: Float64Array;
  /** For each row of the log, its number among the study's rows, or that of its steady point; or 0. */
  readonly usedAs: Float64Array;
}

/** Names a column: a channel, or the numbers or times of the rows; of the study's rows, or of a whole log. */
type Request =
  | { kind: "numbers"; name: string; log?: number }
  | { kind: "texts"; name: string }
  | { kind: "rows"; log?: number }
  | { kind: "seconds"; log: number };

/** The columns that belong to one digest. */
export class ColumnStore {
  private readonly arrived = signal<ReadonlyMap<string, Column>>(new Map());
  private readonly asked = new Map<string, Request>();

  constructor(
    private readonly api: Api,
    readonly query: { study: string; digest: string },
    private readonly onFailure: (error: unknown) => void,
  ) {}

  /** Undefined until it has arrived. A component that asked for it is then rendered again. */
  get(request: Request): Column | undefined {
    const key = JSON.stringify(request);
    if (!this.asked.has(key)) this.load(request).catch(this.onFailure);
    return this.arrived.value.get(key);
  }

  async load(request: Request): Promise<Column> {
    const key = JSON.stringify(request);
    this.asked.set(key, request);
    const column = await this.fetch(request);
    this.arrived.value = new Map(this.arrived.peek()).set(key, column);
    return column;
  }

  /** Load those columns of an earlier state that `data` still has, so that no plot blanks in between. */
  async loadLike(earlier: ColumnStore, data: Data): Promise<void> {
    const requests = [...earlier.asked.values()].filter((request) => exists(request, data));
    await Promise.all(requests.map((request) => this.load(request)));
  }

  private async fetch(request: Request): Promise<Column> {
    const { api } = this;
    const parseAs = "arrayBuffer";
    switch (request.kind) {
      case "texts":
        return answer(
          api.GET("/api/data/texts", { params: { query: { ...this.query, name: request.name } } }),
        );
      case "numbers": {
        const query = { ...this.query, name: request.name, log: request.log };
        return new Float64Array(await answer(api.GET("/api/data/numbers", { params: { query }, parseAs })));
      }
      case "rows": {
        const query = { ...this.query, log: request.log };
        return new Float64Array(await answer(api.GET("/api/data/rows", { params: { query }, parseAs })));
      }
      case "seconds": {
        const query = { ...this.query, log: request.log };
        return new Float64Array(await answer(api.GET("/api/data/seconds", { params: { query }, parseAs })));
      }
    }
  }
}

function exists(request: Request, data: Data): boolean {
  if (request.kind !== "texts" && request.log !== undefined) {
    const log = data.logs[request.log];
    if (request.kind !== "numbers") return log !== undefined;
    return log?.channels.some(({ name }) => name === request.name) ?? false;
  }
  if (!("name" in request)) return false;
  const channel = data.channels.find(({ name }) => name === request.name);
  return channel?.is_numeric === (request.kind === "numbers");
}

export class Rows {
  constructor(
    readonly data: Data,
    /** Of each row, as in its file. */
    readonly numbers: Float64Array,
    readonly store: ColumnStore,
  ) {}

  column(name: string): Column | undefined {
    const channel = this.data.channels.find((each) => each.name === name);
    return channel && this.store.get({ kind: channel.is_numeric ? "numbers" : "texts", name });
  }

  logColumn(log: number, name: string): Float64Array | undefined {
    return asNumbers(this.store.get({ kind: "numbers", name, log }));
  }

  logTimes(log: number): LogTimes | undefined {
    const seconds = asNumbers(this.store.get({ kind: "seconds", log }));
    const usedAs = asNumbers(this.store.get({ kind: "rows", log }));
    return seconds && usedAs && { seconds, usedAs };
  }
}

export function asNumbers(column: Column | undefined): Float64Array | undefined {
  return column instanceof Float64Array ? column : undefined;
}
