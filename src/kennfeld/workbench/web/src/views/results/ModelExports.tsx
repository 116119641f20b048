import { answer } from "../../api/client";
import { saveAs } from "../../api/download";
import { Card } from "../../components/layout";
import { Download } from "../../report/Downloads";
import { useApp } from "../../state/app";
import { useStudy } from "../../state/study";

const FORMATS = [
  { to: "c", name: "C code", purpose: "For an ECU or a real-time system. It needs no library." },
  { to: "onnx", name: "ONNX", purpose: "For any ONNX runtime." },
  { to: "fmu", name: "FMU", purpose: "For Simulink or another simulator that reads FMI." },
] as const;

export function ModelExports() {
  const { api, router } = useApp();
  const study = useStudy();

  async function download(to: (typeof FORMATS)[number]["to"]): Promise<void> {
    const params = { query: { study: study.name, to } };
    saveAs(await answer(api.GET("/api/export", { params, parseAs: "blob" })), `model-${to}.zip`);
  }

  return (
    <Card title="Export the model">
      <ul class="downloads">
        {FORMATS.map(({ to, name, purpose }) => (
          <Download key={to} name={name} purpose={purpose} onClick={() => download(to)} />
        ))}
      </ul>
      <p class="muted">
        To choose the precision, or to export maps and controllers too,{" "}
        <a href={router.href("setup", { section: "export" })}>set up an export</a>.
      </p>
    </Card>
  );
}
