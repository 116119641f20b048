import { useEffect, useState } from "preact/hooks";
import { Button } from "../components/Button";
import { RowsProvider } from "../rows/RowsProvider";
import { useApp } from "../state/app";
import { type StudyState, useStudy } from "../state/study";
import { BenchConfirmation } from "./BenchConfirmation";
import { Frame } from "./Frame";
import { StudyBanners } from "./StudyBanners";
import { VIEWS } from "./views";

/** An open study: the navigation, the controls of its run, and the view that the URL names. */
export function StudyPage() {
  const { router } = useApp();
  const study = useStudy();
  useFreshState();
  useUndoKey();
  const benchQuestion = study.benchQuestion.value;
  // A link that names no view leads to the results, if there were any when the study was opened.
  const [usual] = useState(study.state.peek().last_run ? "results" : "setup");
  const view = VIEWS.find((each) => each.key === (router.view.value || usual)) ?? VIEWS[0];
  if (!view) return null;

  const navigation = (
    <nav aria-label="Views">
      {VIEWS.map(({ key, title }) => (
        <a key={key} href={router.href(key)} aria-current={key === view.key ? "page" : undefined}>
          {title}
        </a>
      ))}
    </nav>
  );
  return (
    <RowsProvider>
      <Frame
        view={view.key}
        isBusy={study.isSaving.value}
        navigation={navigation}
        controls={<StudyControls />}
        banners={<StudyBanners showsResults={view.showsResults} />}
      >
        <view.component />
      </Frame>
      {benchQuestion && <BenchConfirmation question={benchQuestion} />}
    </RowsProvider>
  );
}

function StudyControls() {
  const { runs } = useApp();
  const study = useStudy();
  const state = study.state.value;
  const title = String(state.content.title || state.name);
  useEffect(() => {
    document.title = `${title} – kennfeld`;
    return () => {
      document.title = "kennfeld";
    };
  }, [title]);

  const { text, tone } = standing(state);
  return (
    <>
      {!runs.isRunning.value && (
        <>
          <span class="study-title" title={state.name}>
            {title}
          </span>
          <span class={`standing ${tone}`} role="status">
            {text}
          </span>
        </>
      )}
      <Button onClick={study.undo} disabled={!state.can_undo} title="Undo the last change (Ctrl+Z)">
        Undo
      </Button>
      <Button kind="primary" onClick={study.run} disabled={runs.isRunning.value}>
        Run
      </Button>
    </>
  );
}

function standing(state: StudyState): { text: string; tone: string } {
  if (state.problem) return { text: "Not ready to run", tone: "warning" };
  if (!state.last_run) return { text: "Not run yet", tone: "" };
  if (!state.last_run.is_current) return { text: "Changed since the run", tone: "warning" };
  return { text: "Up to date", tone: "current" };
}

/** Read the study again when a run has ended, and when the window returns from the background. */
function useFreshState(): void {
  const { runs } = useApp();
  const study = useStudy();
  // If this fails, the frame already says that the server is gone.
  const reload = () => study.reload().catch(() => {});

  const endedRun = runs.isRunning.value ? 0 : runs.status.value?.number;
  useEffect(() => {
    if (endedRun) void reload();
  }, [endedRun]);

  useEffect(() => {
    addEventListener("focus", reload);
    return () => removeEventListener("focus", reload);
  }, [study]);
}

/** In a dialog, and in any text field but one that shows its saved value, Ctrl+Z stays the browser's own. */
function useUndoKey(): void {
  const { notices } = useApp();
  const study = useStudy();
  useEffect(() => {
    function onKeyDown(event: KeyboardEvent): void {
      const isUndo = event.key === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey;
      if (!isUndo || event.defaultPrevented || isTypingIn(event.target) || !study.state.peek().can_undo)
        return;
      event.preventDefault();
      void notices.attempt(study.undo);
    }
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, [study]);
}

function isTypingIn(target: EventTarget | null): boolean {
  if (target instanceof Element && target.closest("dialog")) return true;
  const isTextField = target instanceof HTMLInputElement && ["text", "search"].includes(target.type);
  return isTextField && !target.hasAttribute("data-saved");
}
