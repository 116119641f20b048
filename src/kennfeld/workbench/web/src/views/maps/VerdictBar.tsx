/** The verdict and the key figures. They stay in view, and follow each edit. */

import type { Schemas } from "../../api/client";
import { Button } from "../../components/Button";
import { shown } from "../../components/numbers";
import { type Study, useStudy } from "../../state/study";
import { signed } from "./shading";
import type { Maps, MapsStore } from "./store";

interface Standing {
  tone: string;
  headline: string;
  sentence: string;
}

/** The verdict of a run that wrote its maps and yet failed elsewhere, as when the bench missed the model. */
function objectionOf(study: Study): Standing | null {
  const run = study.state.value.last_run;
  const verdict = run?.overview.verdict;
  const wroteMaps = run?.files.some(({ name }) => name === "maps.dcm" || name === "tables.dcm");
  return wroteMaps && verdict?.tone === "bad" ? verdict : null;
}

function standingOf(maps: Maps, store: MapsStore, study: Study): Standing {
  if (store.error.value) {
    return { tone: "bad", headline: "The maps cannot be audited", sentence: store.error.value };
  }
  if (store.isChecking.value) return { tone: "checking", headline: "Checking…", sentence: "" };
  if (maps.is_stale) {
    const headline = study.isRunning.value ? "Solving again…" : "Out of date";
    return { tone: "stale", headline, sentence: "These values belong to earlier settings or data." };
  }
  if (maps.judgement && !maps.judgement.passed) return maps.judgement;
  if (store.hasRefusedText.value) {
    const sentence = "It is in no audit and in no file. Correct it, or discard it.";
    return { tone: "stale", headline: "Something you entered was refused", sentence };
  }
  const objection = objectionOf(study);
  if (objection) {
    const audit = maps.judgement ? " The maps pass their audit on the model." : "";
    return { ...objection, sentence: objection.sentence + audit };
  }
  return (
    maps.judgement ?? {
      tone: "neutral",
      headline: "Fitted to the data",
      sentence: "These tables are fits, and have had no audit against limits.",
    }
  );
}

/** `onFiles` leads to the downloads, if they are on the page. */
export function VerdictBar({ store, onFiles }: { store: MapsStore; onFiles?: () => void }) {
  const study = useStudy();
  const maps = store.maps.value;
  if (!maps?.tables.length) return null;
  const { tone, headline, sentence } = standingOf(maps, store, study);
  const { judgement } = maps;
  const isPending = store.isChecking.value || store.hasRefusedText.value;
  const isOld = maps.is_stale || isPending || Boolean(store.error.value);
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
        {onFiles && !isOld && maps.files.length > 0 && <Button onClick={onFiles}>Go to the files</Button>}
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
function changeFrom(before: number, after: number, unit: string): string {
  if (before * after <= 0) return `${signed(after - before)} ${unit}`.trimEnd();
  const percent = (100 * (after - before)) / Math.abs(before);
  // More digits would wrap the line, and move the table under the pointer.
  return `${signed(Number(percent.toFixed(3)) + 0, 2)}%`;
}

function KeyFigure({ figure }: { figure: Schemas["KeyFigure"] }) {
  const { name, value, unit, base, unedited } = figure;
  return (
    <div>
      <dt>{name}</dt>
      <dd>
        <strong>{shown(value, 5)}</strong> {unit}
        {base !== null && <small>{changeFrom(base, value, unit)} from the base</small>}
        <small>{unedited === null ? "predicted" : `${changeFrom(unedited, value, unit)} by the edits`}</small>
      </dd>
    </div>
  );
}

function Margin({ limit }: { limit: Schemas["LimitMargin"] }) {
  const { text, margin, unit, price } = limit;
  const isBroken = margin === null || margin < 0;
  const gain = price ? `Relaxing it by one unit gains about ${shown(price, 3)} in the objective.` : undefined;
  return (
    <div class={isBroken ? "broken" : undefined} title={gain}>
      <dt>{text}</dt>
      <dd>
        {margin === null ? "has no value" : isBroken ? "missed by " : "margin "}
        {margin !== null && <strong>{shown(Math.abs(margin), 3)}</strong>} {unit}
      </dd>
    </div>
  );
}
