import "./components.css";

interface Props {
  label: string;
  tabs: readonly { value: string; label: string }[];
  chosen: string;
  onChoose: (value: string) => void;
}

const STEPS: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1 };

/** A row of tabs that the arrow keys move through. The view renders the chosen one's content below. */
export function Tabs({ label, tabs, chosen, onChoose }: Props) {
  function onKeyDown(event: KeyboardEvent & { currentTarget: HTMLElement }, position: number): void {
    const step = STEPS[event.key];
    if (!step) return;
    const next = event.currentTarget.parentElement?.children[(position + step + tabs.length) % tabs.length];
    if (next instanceof HTMLElement) {
      next.focus();
      next.click();
    }
  }

  return (
    <div role="tablist" aria-label={label}>
      {tabs.map((tab, position) => (
        <button
          key={tab.value}
          type="button"
          role="tab"
          aria-selected={tab.value === chosen}
          tabIndex={tab.value === chosen ? 0 : -1}
          onClick={() => onChoose(tab.value)}
          onKeyDown={(event) => onKeyDown(event, position)}
        >
          {tab.label}
        </button>
      ))}
    </div>
  );
}
