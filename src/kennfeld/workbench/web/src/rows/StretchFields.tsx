/** The ends of the selected stretch, to read or to type. */

import { useEffect, useState } from "preact/hooks";
import { Refusal } from "../api/client";
import { parseNumber } from "../forms/codecs";
import type { Stretch } from "./selection";

interface Props {
  stretch: Stretch | null;
  onStretch: (start: number, end: number) => void;
}

export function StretchFields({ stretch, onStretch }: Props) {
  const [texts, setTexts] = useState({ start: "", end: "" });
  const [problem, setProblem] = useState("");
  useEffect(() => {
    setTexts({ start: String(stretch?.start ?? ""), end: String(stretch?.end ?? "") });
    setProblem("");
  }, [stretch]);

  const submit = (event: Event) => {
    event.preventDefault();
    try {
      const { start, end } = endsIn(texts);
      setProblem("");
      onStretch(start, end);
    } catch (failure) {
      if (!(failure instanceof Refusal)) throw failure;
      setProblem(failure.message);
    }
  };

  const field = (key: "start" | "end", label: string) => (
    <input
      type="text"
      inputMode="decimal"
      size={7}
      aria-label={label}
      aria-invalid={problem !== ""}
      value={texts[key]}
      onInput={({ currentTarget }) => setTexts({ ...texts, [key]: currentTarget.value })}
    />
  );
  return (
    <form class="row" onSubmit={submit}>
      From {field("start", "From, in seconds")} to {field("end", "To, in seconds")} s
      <button type="submit">Select</button>
      <span role="alert" class="problem">
        {problem}
      </span>
    </form>
  );
}

function endsIn(texts: { start: string; end: string }): { start: number; end: number } {
  if (!texts.start.trim() || !texts.end.trim()) throw new Refusal("Give both ends in seconds, such as 12.5.");
  const start = parseNumber(texts.start);
  const end = parseNumber(texts.end);
  if (start > end) throw new Refusal("The stretch ends before it begins.");
  return { start, end };
}
