import { answer } from "../../api/client";
import { useQuery } from "../../api/useQuery";
import { Button } from "../../components/Button";
import { Dialog } from "../../components/Dialog";
import { Loaded } from "../../components/layout";
import { shown, withUnit } from "../../components/numbers";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";
import { pointParam } from "../explore/point";

/** The settings of one point. `values` has the order of the inputs in the last run's model. */
export function PointDialog({ values, onClose }: { values: number[]; onClose: () => void }) {
  const { api, router } = useApp();
  const { params } = useStudy();
  const frame = useQuery(() => answer(api.GET("/api/explore", { params })), []);

  function sendToExplore(): void {
    const named = frame.data?.inputs.map(({ name, start }, position) => [name, values[position] ?? start]);
    if (named) router.go("explore", { at: pointParam(Object.fromEntries(named)) });
  }

  const send = (
    <Button kind="primary" disabled={!frame.data} onClick={sendToExplore}>
      Send to Explore
    </Button>
  );
  return (
    <Dialog title="The settings of this point" actions={send} closeLabel="Close" onClose={onClose}>
      <Loaded query={frame}>
        {({ inputs }) => (
          <table>
            <tbody>
              {inputs.map((input, position) => (
                <tr key={input.name}>
                  <th scope="row">{withUnit(input)}</th>
                  <td>{shown(values[position], 5)}</td>
                </tr>
              ))}
            </tbody>
          </table>
        )}
      </Loaded>
    </Dialog>
  );
}
