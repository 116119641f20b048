import { answer } from "../../api/client";
import { useQuery } from "../../api/useQuery";
import { Loaded } from "../../components/layout";
import { SectionCards } from "../../report/Sections";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";

/** What else the report says about the models. */
export function RestOfReport() {
  const { api } = useApp();
  const { params, state } = useStudy();
  const query = useQuery(
    () => answer(api.GET("/api/models/details", { params })),
    [state.value.last_run?.id],
  );
  return <Loaded query={query}>{(sections) => <SectionCards sections={sections} />}</Loaded>;
}
