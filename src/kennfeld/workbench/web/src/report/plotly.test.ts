import { expect, test } from "vitest";
import { parseFigure } from "./plotly";

const FIGURE = JSON.stringify({ data: [{ name: "run #1C2733" }], layout: { font: { color: "#1C2733" } } });

test("a dark page gets light text, and users' names stay as they are", () => {
  expect(parseFigure(FIGURE, true)).toMatchObject({
    data: [{ name: "run #1C2733" }],
    layout: { font: { color: "#e3e9f0" } },
  });
  expect(parseFigure(FIGURE, false).layout).toMatchObject({ font: { color: "#1C2733" } });
});
