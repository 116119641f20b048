import { FilePicker } from "../../forms/FilePicker";
import { useStudy } from "../../state/study";

/** The A2L file of the dataset. It is named in the same section, unless the study has one elsewhere. */
export function A2lPicker({ section }: { section: "calibrate" | "ecu" }) {
  const study = useStudy();
  const path = [
    [section, "a2l"],
    ["ecu", "a2l"],
  ].find((each) => study.valueAt(each)) ?? [section, "a2l"];
  return (
    <FilePicker
      label="A2L file"
      placeholder="For a HEX or S19 file"
      value={study.valueAt(path) as string | undefined}
      endings={[".a2l"]}
      onChange={(file) => study.set(path, file)}
    />
  );
}
