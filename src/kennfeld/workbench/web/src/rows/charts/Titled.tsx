import type { ComponentChildren } from "preact";

interface Props {
  x: string;
  y: string;
  children: ComponentChildren;
}

/** A chart with the titles of its axes. A long title is cut, and shown whole under the pointer. */
export function Titled({ x, y, children }: Props) {
  return (
    <div class="titled-chart">
      <div class="axis-title upright" title={y}>
        {y}
      </div>
      {children}
      {x && (
        <div class="axis-title" title={x}>
          {x}
        </div>
      )}
    </div>
  );
}

/** What the colours of some charts mean. Each name is that of a colour of the painter. */
export function Legend({ entries }: { entries: Record<string, string> }) {
  return (
    <ul class="chart-legend">
      {Object.entries(entries).map(([colour, meaning]) => (
        <li key={colour} style={`--swatch: var(--chart-${colour})`}>
          {meaning}
        </li>
      ))}
    </ul>
  );
}
