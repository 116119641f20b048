import { useState } from "preact/hooks";
import { answer } from "../../api/client";
import { useQuery } from "../../api/useQuery";
import { Button } from "../../components/Button";
import { Select } from "../../forms/choices";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";

/** The way to the chosen optimum of any operating point. They are numbered as in the report's table. */
export function ChosenPoint({ onShow }: { onShow: (values: number[]) => void }) {
  const { api } = useApp();
  const { params, state } = useStudy();
  const query = useQuery(() => answer(api.GET("/api/optima", { params })), [state.value.last_run?.id]);
  const optima = query.data ?? [];
  const numbers = optima.map((_, position) => String(position + 1));
  const [wanted, setWanted] = useState("1");
  const number = numbers.includes(wanted) ? wanted : "1";
  const values = optima[Number(number) - 1];
  if (!values) return null;
  return (
    <>
      {optima.length > 1 && (
        <Select label="Operating point" value={number} options={numbers} onChange={setWanted} />
      )}
      <p>
        <Button onClick={() => onShow(values)}>Show the chosen point</Button>
      </p>
      <p class="help">On a front, click any point, or choose it below the plot, to see its settings.</p>
    </>
  );
}
