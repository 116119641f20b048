import type { ComponentChildren } from "preact";
import { useContext } from "preact/hooks";
import { Banner } from "../components/layout";
import { useApp } from "../state/app";
import { StudyContext } from "../state/study";
import { RunOutcome } from "./RunOutcome";
import { RunProgress } from "./RunProgress";

interface Props {
  view: string;
  isBusy?: boolean;
  navigation?: ComponentChildren;
  controls?: ComponentChildren;
  banners?: ComponentChildren;
  children: ComponentChildren;
}

/** The header and the messages, above a view that scrolls on its own. */
export function Frame({ view, isBusy = false, navigation, controls, banners, children }: Props) {
  const { notices, runs } = useApp();
  const study = useContext(StudyContext);
  const notice = notices.current.value;
  const disconnection = runs.disconnection.value;
  return (
    <div class="frame">
      <header>
        <a class="home" href="#/">
          kennfeld
        </a>
        {navigation}
        <div class="header-end">
          <RunProgress />
          {controls}
        </div>
      </header>
      <main key={view} data-view={view} aria-busy={isBusy}>
        {children}
      </main>
      <section class="messages" aria-label="Messages">
        {disconnection && <Banner tone="bad">{disconnection.message}</Banner>}
        {notice && !disconnection && (
          <Banner tone={notice.tone}>
            <span>{notice.text}</span>
            <button type="button" class="quiet" onClick={notices.clear}>
              Close
            </button>
          </Banner>
        )}
        <RunOutcome study={study?.state.value} />
        {banners}
      </section>
    </div>
  );
}
