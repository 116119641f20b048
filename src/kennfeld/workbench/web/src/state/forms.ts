/** The description of the forms. It is large and never changes, so it is fetched once. */
import { signal } from "@preact/signals";
import { type Api, answer, type Schemas } from "../api/client";

export function createForms(api: Api) {
  const loaded = signal<Schemas["StudyForms"] | undefined>(undefined);
  let request: Promise<Schemas["StudyForms"]> | undefined;
  return {
    loaded,
    async load(): Promise<Schemas["StudyForms"]> {
      request ??= answer(api.GET("/api/forms"));
      try {
        loaded.value = await request;
        return loaded.value;
      } catch (error) {
        request = undefined;
        throw error;
      }
    },
  };
}
