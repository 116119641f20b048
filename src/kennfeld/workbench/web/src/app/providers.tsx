import type { ComponentChildren } from "preact";
import { RowsProvider } from "../rows/RowsProvider";

/** The state that several views share, and that lasts as long as their study is open. */
export function ViewProviders({ children }: { children: ComponentChildren }) {
  return <RowsProvider>{children}</RowsProvider>;
}
