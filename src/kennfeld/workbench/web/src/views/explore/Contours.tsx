import { useRef } from "preact/hooks";
import { answer } from "../../api/client";
import { useQuery } from "../../api/useQuery";
import { Card, Loaded } from "../../components/layout";
import { useIsInView } from "../../components/observing";
import { Select } from "../../forms/choices";
import { Blocks } from "../../report/Blocks";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import type { Explorer } from "./explorer";

/** A response and its standard deviation over two inputs. They are computed only while they are in view. */
export function Contours({ explorer }: { explorer: Explorer }) {
  const { api, router } = useApp();
  const { params } = useStudy();
  const holder = useRef<HTMLDivElement>(null);
  const isInView = useIsInView(holder);

  const inputs = explorer.frame.inputs.map(({ name }) => name);
  const responses = explorer.frame.responses.map(({ name }) => name);
  const chosen = (param: string, names: string[]) =>
    names.find((name) => name === router.param(param)) ?? names[0] ?? "";
  const response = chosen("response", responses);
  const x = chosen("x", inputs);
  const others = inputs.filter((name) => name !== x);
  const y = chosen("y", others);
  const at = explorer.settled.value;

  const body = { at, x, y, response };
  const figures = useQuery(
    async () => (isInView ? answer(api.POST("/api/explore/contours", { params, body })) : []),
    [isInView, at, x, y, response],
  );

  const choices = (
    <>
      <Select
        label="Response"
        value={response}
        options={responses}
        onChange={(name) => router.setParams({ response: name })}
      />
      <Select label="Across" value={x} options={inputs} onChange={(name) => router.setParams({ x: name })} />
      <Select label="Up" value={y} options={others} onChange={(name) => router.setParams({ y: name })} />
    </>
  );
  return (
    <Card title="Contours" actions={choices} class="explore-contours">
      <p class="muted">The other inputs are at the point above. The pale area was not measured.</p>
      <div ref={holder} class="holder">
        <Loaded query={figures}>{(all) => <Blocks blocks={[{ kind: "figures", figures: all }]} />}</Loaded>
      </div>
    </Card>
  );
}
