import { expect, test } from "vitest";
import { NUMBERS, parseNumber } from "./codecs";

test("either decimal sign is read", () => {
  expect(parseNumber("0,95", "en")).toBe(0.95);
  expect(parseNumber("−1.5e3", "de")).toBe(-1500);
});

test.each([
  ["1,500", "en"],
  ["1.500", "de"],
  ["1e999", "en"],
  ["12 bar", "en"],
])("%s is refused in the language %s", (text, locale) => {
  expect(() => parseNumber(text, locale)).toThrow();
});

test("a list is parted by spaces, commas with spaces or semicolons", () => {
  expect(NUMBERS.parse("2000, 3000 4000;-1e-3")).toEqual([2000, 3000, 4000, -0.001]);
  expect(() => NUMBERS.parse("20-80")).toThrow("spaces");
  expect(() => NUMBERS.parse("1,2,3")).toThrow("spaces");
});
