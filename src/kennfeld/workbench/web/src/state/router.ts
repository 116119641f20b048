/** The place in the workbench, kept in the URL as `#/maps?study=engine.toml&map=spark`. */
import { computed, signal } from "@preact/signals";

/** Null removes a parameter. */
type Params = Record<string, string | null>;

interface Route {
  view: string;
  params: Record<string, string>;
}

function parseRoute(hash: string): Route {
  const [path = "", query = ""] = hash.replace(/^#\/?/, "").split("?", 2);
  return { view: path, params: Object.fromEntries(new URLSearchParams(query)) };
}

function formatRoute(view: string, params: Params): string {
  const given = Object.entries(params).filter((entry): entry is [string, string] => entry[1] !== null);
  return given.length ? `#/${view}?${new URLSearchParams(given)}` : `#/${view}`;
}

export function createRouter() {
  const route = signal(parseRoute(location.hash));
  const study = computed(() => route.value.params.study ?? "");
  /** The parameters with which each view was left, so that its link leads back to the same place. */
  const lastParams = new Map<string, Params>();

  function follow(): void {
    const left = route.peek();
    lastParams.set(formatRoute(left.view, { study: study.peek() }), left.params);
    route.value = parseRoute(location.hash);
  }
  addEventListener("hashchange", follow);

  /** A link to a view of the open study, unless `params` names another study. */
  function href(view: string, params: Params = {}): string {
    const name = params.study === undefined ? study.value || null : params.study;
    const isHere = view === route.value.view && name === study.value;
    const before = isHere ? route.value.params : lastParams.get(formatRoute(view, { study: name }));
    return formatRoute(view, { study: name, ...before, ...params });
  }

  return {
    view: computed(() => route.value.view),
    study,
    href,
    param: (name: string): string | undefined => route.value.params[name],
    go(view: string, params: Params = {}): void {
      location.hash = href(view, params);
    },
    /** Keep a choice of this view across a reload. It makes no entry in the browser's history. */
    setParams(params: Params): void {
      history.replaceState(null, "", href(route.peek().view, params));
      follow();
    },
  };
}
