import { Loaded } from "../../components/layout";
import type { Block } from "../../report/Blocks";
import { SectionCards, useSections } from "../../report/Sections";

/** The headings of the report's parts that this view shows in its own way, linked to the selection. */
const SHOWN_ABOVE = ["Held-out predictions", "Suspected outliers"];

/** What else the report says about the models. */
export function RestOfReport() {
  return (
    <Loaded query={useSections({ topics: ["model"], keys: ["trips", "tables"] })}>
      {(sections) => (
        <SectionCards
          sections={sections.map((section) =>
            section.key === "model"
              ? { ...section, title: "The models in detail", blocks: withoutShownParts(section.blocks) }
              : section,
          )}
        />
      )}
    </Loaded>
  );
}

function withoutShownParts(blocks: readonly Block[]): Block[] {
  let heading = "";
  return blocks.filter((block) => {
    if (block.kind === "heading") heading = block.text;
    return !SHOWN_ABOVE.includes(heading);
  });
}
