/** The verdict and the key figures. They stay in view, and follow each edit. */
import type { Schemas } from "../../api/client";
import { Button } from "../../components/Button";
import { useStudy } from "../../state/study";
import { rounded, signed } from "./shading";
import type { Maps, MapsStore } from "./store";

interface Standing {
  tone: string;
  headline: string;
  sentence: string;
}

function standingOf(maps: Maps, store: MapsStore, isRunning: boolean): Standing {
  if (store.error.value) {
    return { tone: "bad", headline: "The maps cannot be audited", sentence: store.error.value };
  }
  if (store.isChecking.value) return { tone: "checking", headline: "Checking…", sentence: "" };
  if (maps.is_stale) {
    const headline = isRunning ? "Solving again…" : "Out of date";
    return { tone: "stale", headline, sentence: "These values belong to earlier settings." };
  }
  return (
    maps.judgement ?? {
      tone: "neutral",
      headline: "Fitted to the data",
      sentence: "These tables are fits, and have had no audit against limits.",
    }
  );
}

export function VerdictBar({ store }: { store: MapsStore }) {
  const study = useStudy();
  const maps = store.maps.value;
  if (!maps?.tables.length) return null;
  const { tone, headline, sentence } = standingOf(maps, store, study.isRunning.value);
  const { judgement } = maps;
  const isOld = maps.is_stale || store.isChecking.value || Boolean(store.error.value);
  const isUnwritten = !isOld && judgement?.passed && study.isStale.value;

  return (
    <section class={`maps-verdict ${tone}`} aria-label="Verdict">
      <div class="row">
        <div class="headline" role="status">
          <h2>{headline}</h2> <span>{sentence}</span>
        </div>
        {maps.is_stale && !study.isRunning.value && (
          <Button kind="primary" onClick={study.run}>
            Solve again
          </Button>
        )}
        {isUnwritten && (
          <Button kind="primary" onClick={study.run} disabled={study.isRunning.value}>
            Write the files
          </Button>
        )}
      </div>
      {judgement && (
        <dl class={isOld ? "old" : undefined}>
          {judgement.figures.map((figure) => (
            <KeyFigure key={figure.name} figure={figure} />
          ))}
          {judgement.limits.map((limit) => (
            <Margin key={limit.text} limit={limit} />
          ))}
        </dl>
      )}
    </section>
  );
}

/** In per cent, unless the sign changes. */
function changeFrom(before: number, after: number): string {
  if (before * after <= 0) return signed(after - before);
  return `${signed((100 * (after - before)) / Math.abs(before), 2)}%`;
}

function KeyFigure({ figure }: { figure: Schemas["KeyFigure"] }) {
  const changes = [
    figure.base !== null && `${changeFrom(figure.base, figure.value)} from the base`,
    figure.unedited !== null && `${changeFrom(figure.unedited, figure.value)} by the edits`,
  ];
  return (
    <div>
      <dt>{figure.name}, predicted</dt>
      <dd>
        <strong>{rounded(figure.value)}</strong> {figure.unit}{" "}
        <small>{changes.filter(Boolean).join(", ")}</small>
      </dd>
    </div>
  );
}

function Margin({ limit }: { limit: Schemas["LimitMargin"] }) {
  const { text, margin, unit, price } = limit;
  const isBroken = margin === null || margin < 0;
  const gain = price
    ? `Relaxing it by one unit gains about ${rounded(price, 3)} in the objective.`
    : undefined;
  return (
    <div class={isBroken ? "broken" : undefined} title={gain}>
      <dt>{text}</dt>
      <dd>
        {margin === null ? "has no value" : isBroken ? "missed by " : "margin "}
        {margin !== null && <strong>{rounded(Math.abs(margin), 3)}</strong>} {unit}
      </dd>
    </div>
  );
}
