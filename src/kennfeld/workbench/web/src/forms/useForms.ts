import { type Query, useQuery } from "../api/useQuery";
import { useApp } from "../state/app";
import type { StudyForms } from "./shapes";

/** The forms of every study. They are fetched once. */
export function useForms(): Query<StudyForms> {
  const { forms } = useApp();
  const query = useQuery(forms.load, []);
  return { ...query, data: forms.loaded.value };
}
