/** The boxes that views are made of. */
import "./components.css";
import type { ComponentChildren } from "preact";
import type { Query } from "../api/useQuery";

interface CardProps {
  title: string;
  /** Shown at the right of the title. */
  actions?: ComponentChildren;
  class?: string;
  children?: ComponentChildren;
}

export function Card({ title, actions, children, ...rest }: CardProps) {
  return (
    <section class={`card ${rest.class ?? ""}`}>
      <div class="card-head">
        <h2>{title}</h2>
        {actions && <div class="row">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

/** Stands where there is nothing to show yet. Its children say why, and offer the next step. */
export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <section class="empty">
      <h2>{title}</h2>
      {children}
    </section>
  );
}

type Tone = "info" | "good" | "warning" | "bad";

export function Banner({ tone = "info", children }: { tone?: Tone; children: ComponentChildren }) {
  return (
    <div class={`banner ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {children}
    </div>
  );
}

export function Loading({ what = "Loading" }: { what?: string }) {
  return (
    <p class="loading" role="status">
      <progress aria-label={what} /> {what}…
    </p>
  );
}

/** A query's data; or its error, or that it is still loading. */
export function Loaded<Data>(props: { query: Query<Data>; children: (data: Data) => ComponentChildren }) {
  const { data, error } = props.query;
  if (error) return <Banner tone="bad">{error}</Banner>;
  return data === undefined ? <Loading /> : props.children(data);
}
