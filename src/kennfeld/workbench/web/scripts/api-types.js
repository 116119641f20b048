// Generates the types of the routes from the server's OpenAPI description.
// The variable PYTHON names an interpreter that has kennfeld installed.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import openapiTypescript, { astToString } from "openapi-typescript";

const python = process.env.PYTHON ?? "python";
const description = execFileSync(python, ["-m", "kennfeld.workbench.api.openapi"], { maxBuffer: 1 << 26 });
const types = await openapiTypescript(JSON.parse(description));
writeFileSync(new URL("../src/api/generated.ts", import.meta.url), astToString(types));
