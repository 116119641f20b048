/** What the whole page shares, whether a study is open or not. */
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { createApi } from "../api/client";
import { createForms } from "./forms";
import { createNotices } from "./notices";
import { createRouter } from "./router";
import { createRuns } from "./runs";

export function createAppState() {
  const token = new URLSearchParams(location.search).get("token") ?? "";
  const api = createApi(token);
  return {
    token,
    api,
    router: createRouter(),
    notices: createNotices(),
    runs: createRuns(api),
    forms: createForms(api),
  };
}

export type AppState = ReturnType<typeof createAppState>;

export const AppContext = createContext<AppState | null>(null);

export function useApp(): AppState {
  const app = useContext(AppContext);
  if (!app) throw new Error("useApp needs an AppContext");
  return app;
}
