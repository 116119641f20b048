import "./report.css";
import type { Schemas } from "../api/client";
import { Bullets } from "./Blocks";

interface Props {
  overview: Schemas["OverviewOut"];
  /** A verdict that is out of date loses its colour, and says so. */
  isStale?: boolean;
}

/** The verdict, the key figures, and what to know before relying on them. */
export function Overview({ overview: { verdict, tiles, cautions }, isStale }: Props) {
  return (
    <div class="report">
      {isStale && (
        <div class="verdict stale">
          <h2>These results are out of date</h2>
          <p>
            The study or its files have changed since the last run, so nothing here has been checked against
            them.{verdict && ` The verdict was: “${verdict.headline}”.`}
          </p>
        </div>
      )}
      {!isStale && verdict && (
        <div class={`verdict ${verdict.tone}`}>
          <h2>{verdict.headline}</h2>
          <p>{verdict.sentence}</p>
        </div>
      )}
      <div class="tiles">
        {tiles.map(({ value, caption }) => (
          <div key={caption}>
            <strong>{value}</strong>
            <span>{caption}</span>
          </div>
        ))}
      </div>
      {cautions.length > 0 && (
        <>
          <h3>Before you rely on it</h3>
          <Bullets items={cautions} />
        </>
      )}
    </div>
  );
}
