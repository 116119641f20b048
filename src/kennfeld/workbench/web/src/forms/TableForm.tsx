import { useState } from "preact/hooks";
import { Button } from "../components/Button";
import { useStudy } from "../state/study";
import { Control } from "./Control";
import { Checkbox } from "./choices";
import { type ControlProps, useProblem, useSave } from "./controlProps";
import { Fold } from "./Fold";
import { Group } from "./Group";
import { ModelKind } from "./ModelKind";
import type { Setting, TableShape } from "./shapes";
import { keySlot, type Slot, settingsOf } from "./slots";
import { useFocusKeeper } from "./useFocusKeeper";

interface Props {
  slot: Slot;
  shape: TableShape;
  only?: readonly string[];
  except?: readonly string[];
  isUnfolded?: boolean;
}

/** The settings of one table: the everyday ones and those that are set, and then the rest, folded. */
export function TableForm({ slot, shape, only, except = [], isUnfolded }: Props) {
  const study = useStudy();
  const given = settingsOf(slot.read(), shape);
  // A setting stays where it was first shown. If it moved on being set, it would lose the focus.
  const [givenAtFirst] = useState(Object.keys(given));
  const [showPaper, setShowPaper] = useState(false);

  const byKey = new Map(shape.settings.map((setting) => [setting.key, setting]));
  const settings = (only ?? [...byKey.keys()])
    .filter((key) => !except.includes(key))
    .flatMap((key) => byKey.get(key) ?? []);
  const isHidden = (setting: Setting) => setting.tier === "paper" && !showPaper && !(setting.key in given);
  const isInView = (setting: Setting) =>
    only || isUnfolded || setting.tier === "everyday" || givenAtFirst.includes(setting.key);
  const inView = settings.filter((setting) => isInView(setting) && !isHidden(setting));
  const folded = settings.filter((setting) => !isInView(setting));
  const unknown = only ? [] : Object.keys(given).filter((key) => !byKey.has(key) && !except.includes(key));

  function control({ key, shape: own, label, help, unit, example, ...setting }: Setting) {
    const isModelKind = key === "kind" && slot.path().join() === "model";
    const Component = isModelKind ? ModelKind : Control;
    return (
      <Component
        key={key}
        slot={keySlot(slot, () => key, shape)}
        shape={own}
        fallback={setting.default}
        isRequired={setting.is_required}
        {...{ label, help, unit, example, showPaper }}
      />
    );
  }

  const setInFold = folded.filter((setting) => setting.key in given).map((setting) => setting.label);
  return (
    <div class="schema-form">
      {inView.map(control)}
      {unknown.map((key) => {
        const own = keySlot(slot, () => key);
        return (
          <div key={key} class="list-row">
            <Control
              slot={own}
              shape={{ kind: "free" }}
              label={key}
              help="This is none of the settings here."
            />
            <Button
              kind="quiet"
              label={`Remove ${key}`}
              onClick={() => study.change(() => own.changes(null))}
            >
              ×
            </Button>
          </div>
        );
      })}
      {folded.length > 0 && (
        <Fold summary="More settings" note={setInFold.join(", ")}>
          {folded.filter((setting) => !isHidden(setting)).map(control)}
          {settings.some(concernsPaper) && (
            <Checkbox
              label="Offer what only reproduces a paper"
              checked={showPaper}
              onChange={setShowPaper}
            />
          )}
        </Fold>
      )}
    </div>
  );
}

function concernsPaper({ tier, shape }: Setting): boolean {
  return tier === "paper" || (shape.kind === "choice" && shape.options.some((option) => option.is_for_paper));
}

/** A table within a table. One that is optional is added and removed as a whole. */
export function TableControl(props: ControlProps<TableShape>) {
  const { slot, shape, label, isRequired } = props;
  const save = useSave(slot);
  const problem = useProblem(slot);
  const container = useFocusKeeper<HTMLDivElement>();
  const isShown = isRequired || slot.read() !== undefined;
  return (
    <Group {...props} problem={problem} isWide={isShown}>
      <div class={isShown ? "list-row" : ""} ref={container}>
        {isShown && <TableForm slot={slot} shape={shape} />}
        {isShown && !isRequired && (
          <Button kind="quiet" label={`Remove ${label}`} onClick={() => save(null)}>
            ×
          </Button>
        )}
        {!isShown && (
          <Button label={`Set up ${label}`} onClick={() => save({})}>
            Set up
          </Button>
        )}
      </div>
    </Group>
  );
}
