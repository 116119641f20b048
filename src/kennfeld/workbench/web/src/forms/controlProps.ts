/** What all generated controls have in common. */
import { useStudy } from "../state/study";
import type { Value } from "../state/values";
import type { LabelProps } from "./Labelled";
import type { Shape } from "./shapes";
import type { Slot } from "./slots";

export interface ControlProps<Own extends Shape = Shape> extends LabelProps {
  slot: Slot;
  shape: Own;
  /** What holds if the slot is empty. */
  fallback?: unknown;
  example?: string;
  isRequired?: boolean;
  /** Offer the options that only reproduce a paper too. */
  showPaper?: boolean;
}

/** A function that saves a value in the slot. */
export function useSave(slot: Slot): (value: Value | null) => Promise<void> {
  const study = useStudy();
  return (value) => study.change(() => slot.changes(value));
}

/** What the server finds wrong with the value in the slot. */
export function useProblem(slot: Slot): string | undefined {
  const { mistakes, problem, problem_section } = useStudy().state.value;
  const path = JSON.stringify(slot.path());
  const own = mistakes.find((mistake) => JSON.stringify(mistake.path) === path);
  if (own) return own.message;
  // A mistake in a formula is found for its whole section, but quotes the formula.
  const value = slot.read();
  const isQuoted = typeof value === "string" && problem.includes(`"${value}"`);
  return isQuoted && problem_section === slot.path()[0] ? problem : undefined;
}
