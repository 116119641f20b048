/** Limits on the spread of steady points. Each is a condition such as `NOx_std <= 5` under `steady.keep`. */

import { asOperand } from "../../forms/codecs";

export const SPREAD_ENDING = "_std";

/** The number of the channel's limit, if the condition is one. */
function limitIn(condition: string, name: string): number | null {
  const [left, right, ...more] = condition.split("<=").map((side) => side.trim());
  const isLimit = left === asOperand(name + SPREAD_ENDING) && right && more.length === 0;
  return isLimit && Number.isFinite(Number(right)) ? Number(right) : null;
}

export function spreadLimit(conditions: readonly string[], name: string): number | null {
  return conditions.map((condition) => limitIn(condition, name)).find((limit) => limit !== null) ?? null;
}

/** The conditions with another limit for this channel, or with none. All others stay as they are. */
export function withSpreadLimit(conditions: readonly string[], name: string, limit: number | null): string[] {
  const replacement = limit === null ? [] : [`${asOperand(name + SPREAD_ENDING)} <= ${limit}`];
  const position = conditions.findIndex((condition) => limitIn(condition, name) !== null);
  return position < 0 ? [...conditions, ...replacement] : conditions.toSpliced(position, 1, ...replacement);
}
