import { useApp } from "../state/app";
import { answer, type Schemas } from "./client";
import { type Query, useQuery } from "./useQuery";

/** The served folder, and the endings of the files that kennfeld reads. It is read again if a key changes. */
export function useFolder(keys: readonly unknown[] = []): Query<Schemas["FolderOut"]> {
  const { api } = useApp();
  return useQuery(() => answer(api.GET("/api/folder")), keys);
}
