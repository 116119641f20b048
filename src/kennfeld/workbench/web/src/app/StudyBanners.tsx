import { Button } from "../components/Button";
import { Banner } from "../components/layout";
import { useApp } from "../state/app";
import { useStudy } from "../state/study";

/** What stands between the study and current results. Each is derived from the state, so it goes when cured. */
export function StudyBanners({ showsResults }: { showsResults: boolean }) {
  const { router } = useApp();
  const study = useStudy();
  const { problem, problem_section } = study.state.value;
  return (
    <>
      {[...study.drafts.refused.value].map(([id, draft]) => (
        <Banner key={id} tone="warning">
          <span>
            Not saved: “{draft.text}” in <a href={draft.href}>{draft.label}</a>. {draft.reason}
          </span>
          <Button kind="quiet" onClick={() => study.drafts.discard(id)} label={`Discard ${draft.text}`}>
            Discard
          </Button>
        </Banner>
      ))}
      {problem && (
        <Banner tone="warning">
          <span>{problem}</span>
          {problem_section && (
            <a href={router.href("setup", { section: problem_section })}>Show the settings</a>
          )}
        </Banner>
      )}
      {showsResults && study.isStale.value && (
        <Banner tone="warning">
          These results are out of date: the study has changed since its last run.
        </Banner>
      )}
    </>
  );
}
