/** The ends of the selected stretch, to read or to type. */

import { useEffect, useState } from "preact/hooks";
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
    const start = secondsIn(texts.start);
    const end = secondsIn(texts.end);
    if (start === null || end === null) {
      setProblem("Give both ends in seconds, such as 12.5.");
    } else if (start > end) {
      setProblem("The stretch ends before it begins.");
    } else {
      setProblem("");
      onStretch(start, end);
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

function secondsIn(text: string): number | null {
  const value = Number(text.replace(",", "."));
  return text.trim() !== "" && Number.isFinite(value) ? value : null;
}
