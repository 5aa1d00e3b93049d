/** Writes each TypeScript example of the guide to a file named after its line, for tsc to compile. */

import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";

const guide = readFileSync(new URL("../../docs/sdk.md", import.meta.url), "utf8");
const folder = new URL("../checks/examples/dist/", import.meta.url);
const examples = [...guide.matchAll(/^```(tsx?)\n(.*?)^```$/gms)];
if (examples.length === 0) throw new Error("docs/sdk.md has no examples");

rmSync(folder, { recursive: true, force: true });
mkdirSync(folder);
for (const { 1: extension, 2: code, index } of examples) {
  const line = guide.slice(0, index).split("\n").length;
  writeFileSync(new URL(`line-${line}.${extension}`, folder), `${code}export {};\n`);
}
