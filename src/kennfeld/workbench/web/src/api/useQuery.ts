import { useEffect, useState } from "preact/hooks";
import { messageOf, Refusal } from "./client";

export interface Query<Data> {
  /** The latest answer. It stays while the next is loading, so that a view does not flicker. */
  data: Data | undefined;
  /** Why the latest request was refused; empty if it was not. */
  error: string;
  isLoading: boolean;
}

/** Load something, and again whenever one of `keys` changes. An answer that was overtaken is dropped. */
export function useQuery<Data>(load: () => Promise<Data>, keys: readonly unknown[]): Query<Data> {
  const [loaded, setLoaded] = useState<{ data?: Data; error: string; keys?: readonly unknown[] }>({
    error: "",
  });

  useEffect(() => {
    let isLatest = true;
    load().then(
      (data) => {
        if (isLatest) setLoaded({ data, error: "", keys });
      },
      (error: unknown) => {
        if (isLatest) setLoaded({ error: messageOf(error), keys });
        if (!(error instanceof Refusal)) throw error;
      },
    );
    return () => {
      isLatest = false;
    };
  }, keys);

  const isLoading = !loaded.keys || keys.some((key, at) => !Object.is(key, loaded.keys?.[at]));
  return { data: loaded.data, error: loaded.error, isLoading };
}
