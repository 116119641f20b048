/** For each response: which model it has, what that is, and how well it predicts what it has not seen. */

import type { Schemas } from "../../api/client";
import { amountOf, shown } from "../../components/numbers";

export type Score = Schemas["ScoreOut"];

export function Scores({ scores }: { scores: readonly Score[] }) {
  return (
    <table class="scores">
      <thead>
        <tr>
          <th>Response</th>
          <th>Model</th>
          <th>Held-out error (RMSE)</th>
          <th>Variation explained (R²)</th>
          <th>Within the 90% interval</th>
        </tr>
      </thead>
      <tbody>
        {scores.map((score, position) => (
          <tr key={score.name}>
            <th scope="row">{score.name}</th>
            <td>
              <Kind score={score} earlier={scores.slice(0, position)} />
            </td>
            <td>
              <strong>{amountOf(score.rmse, score.error_unit, 3)}</strong>
              {score.pure_error !== null && (
                <small>Repeated points scatter by {amountOf(score.pure_error, score.error_unit, 2)}.</small>
              )}
              <Rivals score={score} />
            </td>
            <td>
              <strong>{score.r2 === null ? "–" : explained(score.r2)}</strong>
              {score.explains_little && <small class="caution">The model explains little.</small>}
            </td>
            <td>
              <strong>{shown(100 * score.coverage, 2)}%</strong>
              {score.is_overconfident && <small class="caution">Its uncertainty looks too small.</small>}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** Rounded down, so that no model seems perfect. */
function explained(r2: number): string {
  return r2 < 0 ? "none" : `${(Math.floor(r2 * 1000) / 10).toFixed(1)}%`;
}

/** A kind is explained where it first occurs. */
function Kind({ score: { kinds, description }, earlier }: { score: Score; earlier: readonly Score[] }) {
  const explainedNames = earlier.flatMap((score) => score.kinds.map(({ name }) => name));
  const [only] = kinds;
  if (!only) return <strong>{description}</strong>;
  return (
    <>
      <strong>{kinds.map(({ name }) => name).join(" + ")}</strong>
      {kinds
        .filter(({ name }) => !explainedNames.includes(name))
        .map(({ name, explanation }) => (
          <span key={name}>{kinds.length > 1 ? `${name}: ${explanation}` : explanation}</span>
        ))}
      <small>{description}</small>
    </>
  );
}

function Rivals({ score: { rivals, error_unit: unit } }: { score: Score }) {
  const ranked = Object.entries(rivals).sort(([, one], [, other]) => one - other);
  if (ranked.length < 2) return null;
  return (
    <small>Compared: {ranked.map(([kind, rmse]) => `${kind} ${amountOf(rmse, unit, 3)}`).join(", ")}.</small>
  );
}
