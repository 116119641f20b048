import type { ComponentChildren } from "preact";

/** The state that several views share, and that lasts as long as their study is open. */
export function ViewProviders({ children }: { children: ComponentChildren }) {
  return <>{children}</>;
}
