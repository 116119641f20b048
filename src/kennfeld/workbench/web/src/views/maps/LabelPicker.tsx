/** Finding one label among the thousands of a dataset. */
import { useId, useState } from "preact/hooks";
import { answer, type Schemas } from "../../api/client";
import { type Query, useQuery } from "../../api/useQuery";
import { Dialog } from "../../components/Dialog";
import { shown } from "../../components/numbers";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";

export type Label = Schemas["Label"];

const MAX_LISTED = 100;

/** The labels of the study's dataset; none without one. */
export function useLabels(): Query<Label[]> {
  const { api } = useApp();
  const study = useStudy();
  const files = ["base", "a2l", "encoding"].map((key) => study.valueAt(["calibrate", key]));
  const source = JSON.stringify([files, study.valueAt(["ecu"])]);
  return useQuery(() => answer(api.GET("/api/maps/labels", { params: study.params })), [source]);
}

/** Those with every word in their label or description. A label that starts with the search leads. */
function matching(labels: Label[], search: string): Label[] {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const found = labels.filter(({ label, description }) => {
    const text = `${label} ${description}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const leads = ({ label }: Label) => label.toLowerCase().startsWith(words[0] ?? "");
  return [...found.filter(leads), ...found.filter((each) => !leads(each))];
}

function shapeOf({ kind, breakpoints, axes }: Label): string {
  if (kind === "value") return "single value";
  const ranges = breakpoints.map(
    (points, at) =>
      `${axes[at]}: ${points.length} breakpoints from ${shown(points[0])} to ${shown(points.at(-1))}`,
  );
  return [kind, ...ranges].join("; ");
}

interface Props {
  title: string;
  labels: Label[];
  onPick: (label: Label) => unknown;
}

export function LabelPicker(props: Props) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" aria-label={props.title} title={props.title} onClick={() => setOpen(true)}>
        Pick…
      </button>
      {isOpen && <LabelDialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function LabelDialog({ title, labels, onPick, onClose }: Props & { onClose: () => void }) {
  const { notices } = useApp();
  const listId = useId();
  const [search, setSearch] = useState("");
  const [active, setActive] = useState(0);
  const found = matching(labels, search);
  const listed = found.slice(0, MAX_LISTED);

  function pick(label: Label | undefined): void {
    if (!label) return;
    onClose();
    void notices.attempt(() => onPick(label));
  }

  function onKeyDown(event: KeyboardEvent): void {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      const next = Math.max(0, Math.min(active + step, listed.length - 1));
      setActive(next);
      document.getElementById(`${listId}-${next}`)?.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter" && !event.repeat) {
      pick(listed[active]);
    } else {
      return;
    }
    event.preventDefault();
  }

  return (
    <Dialog title={title} onClose={onClose}>
      <div class="stack label-picker">
        <input
          type="text"
          role="combobox"
          aria-label="Search the labels"
          aria-expanded
          aria-controls={listId}
          aria-activedescendant={listed.length ? `${listId}-${active}` : undefined}
          placeholder="Part of a label or of its description"
          autocomplete="off"
          autofocus
          value={search}
          onInput={(event) => {
            setSearch(event.currentTarget.value);
            setActive(0);
          }}
          onKeyDown={onKeyDown}
        />
        <div id={listId} role="listbox" aria-label="Labels">
          {listed.map((label, position) => (
            // biome-ignore lint/a11y/useKeyWithClickEvents: the search field has the keys of the list
            <div
              key={label.label}
              id={`${listId}-${position}`}
              role="option"
              tabIndex={-1}
              aria-selected={position === active}
              onClick={() => pick(label)}
            >
              <strong>{label.label}</strong> {label.description} {label.unit && `[${label.unit}]`}
              <div class="help">
                {shapeOf(label)} <span class="problem">{label.problem}</span>
              </div>
            </div>
          ))}
        </div>
        <p class="muted" role="status">
          {found.length.toLocaleString("en")} of {labels.length.toLocaleString("en")} labels match.
          {found.length > MAX_LISTED && ` The first ${MAX_LISTED} are listed.`}
        </p>
      </div>
    </Dialog>
  );
}
