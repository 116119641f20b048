/** The report's blocks, as report.html shows them. */
import "../../../../report/assets/blocks.css";
import "./report.css";
import { Fragment } from "preact";
import { useState } from "preact/hooks";
import type { Schemas } from "../api/client";
import { Tabs } from "../components/Tabs";
import { Plot } from "./Plot";
import { PointChoice } from "./PointChoice";
import type { OnPick } from "./plotly";

type Block = Schemas["SectionOut"]["blocks"][number];

interface Props {
  blocks: readonly Block[];
  onPick?: OnPick;
}

export function Blocks({ blocks, onPick }: Props) {
  return (
    <div class="report">
      {blocks.map((block, position) => (
        <OneBlock key={position} block={block} onPick={onPick} />
      ))}
    </div>
  );
}

function OneBlock({ block, onPick }: { block: Block; onPick?: OnPick }) {
  switch (block.kind) {
    case "heading":
      return <h3>{block.text}</h3>;
    case "text":
      return <p>{block.text}</p>;
    case "bullets":
      return <Bullets items={block.items} />;
    case "table":
      return <Table table={block} />;
    case "figures":
      return (
        <div class="figures">
          {block.figures.map((figure, position) => (
            <Fragment key={position}>
              <Plot figure={figure} onPick={onPick} />
              {onPick && <PointChoice figure={figure} onPick={onPick} />}
            </Fragment>
          ))}
        </div>
      );
    case "tabs":
      return <TabbedBlocks tabs={block.tabs} onPick={onPick} />;
  }
}

export function Bullets({ items }: { items: readonly string[] }) {
  return (
    <ul>
      {items.map((item, position) => (
        <li key={position}>{item}</li>
      ))}
    </ul>
  );
}

function Table({ table }: { table: Schemas["TableOut"] }) {
  const classOf = (cell?: Schemas["CellOut"]) =>
    [cell?.is_number && "number", cell?.is_flagged && "flagged"].filter(Boolean).join(" ");
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a wide table must scroll by keyboard too
    <div class="scroll" tabIndex={0}>
      <table class={table.is_grid ? "grid" : undefined}>
        <thead>
          <tr>
            {table.header.map((text, column) => (
              <th key={column} scope="col" class={table.rows[0]?.[column]?.is_number ? "number" : undefined}>
                {text}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {table.rows.map((cells, row) => (
            <tr key={row}>
              {cells.map((cell, column) => (
                <td key={column} class={classOf(cell)}>
                  {cell.text}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function TabbedBlocks({ tabs, onPick }: { tabs: Schemas["TabOut"][]; onPick?: OnPick }) {
  const [chosenName, choose] = useState("");
  const chosen = tabs.find((tab) => tab.name === chosenName) ?? tabs[0];
  if (!chosen) return null;
  const names = tabs.map(({ name }) => ({ value: name, label: name }));
  return (
    <div>
      <Tabs label="Shown" tabs={names} chosen={chosen.name} onChoose={choose} />
      <div key={chosen.name} role="tabpanel" aria-label={chosen.name}>
        <Blocks blocks={chosen.blocks} onPick={onPick} />
      </div>
    </div>
  );
}
