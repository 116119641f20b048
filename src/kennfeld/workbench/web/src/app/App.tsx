import "./app.css";
import { useEffect } from "preact/hooks";
import { answer } from "../api/client";
import { useQuery } from "../api/useQuery";
import { Empty, Loading } from "../components/layout";
import { useApp } from "../state/app";
import { createStudy, StudyContext } from "../state/study";
import { CompareDatasets } from "../views/maps/CompareDatasets";
import { StartView } from "../views/start/StartView";
import { Frame } from "./Frame";
import { StudyPage } from "./StudyPage";

export function App() {
  const { router, notices } = useApp();
  const name = router.study.value;
  useEffect(notices.clear, [name, router.view.value]);
  if (name) return <OpenStudy key={name} name={name} />;
  if (router.view.value === "compare") {
    return (
      <Frame view="compare">
        <CompareDatasets />
      </Frame>
    );
  }
  return (
    <Frame view="start">
      <StartView />
    </Frame>
  );
}

function OpenStudy({ name }: { name: string }) {
  const app = useApp();
  const { data: study, error } = useQuery(async () => {
    const state = await answer(app.api.GET("/api/study", { params: { query: { study: name } } }));
    return createStudy(app, state);
  }, [name]);

  if (study) {
    return (
      <StudyContext.Provider value={study}>
        <StudyPage />
      </StudyContext.Provider>
    );
  }
  return (
    <Frame view="opening">
      {error ? (
        <Empty title={`${name} cannot be opened`}>
          <p>{error}</p>
          <a href="#/">Back to the start</a>
        </Empty>
      ) : (
        <Loading what={`Reading ${name} and its data`} />
      )}
    </Frame>
  );
}
