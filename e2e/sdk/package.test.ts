/** What the package holds besides the client. */

import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { PROJECT } from "../support/sdk.ts";
import { artifactr, ROOT } from "../support/server.ts";
import { useServer } from "./rig.ts";

const tree = {
  type: "object",
  required: ["task"],
  properties: { task: { $ref: "#/$defs/Task" }, children: { type: "array", items: { $ref: "#" } } },
  $defs: { Task: { type: "object", required: ["size"], properties: { size: { type: "integer" } } } },
};
const list = { ...tree, $defs: { Task: { type: "string" } } };
const rig = useServer(() => ({
  config: '[types.tree]\nschema = "tree.json"\n[types.to-do]\nschema = "list.json"',
  files: { "tree.json": JSON.stringify(tree), "list.json": JSON.stringify(list) },
}));

const node = (args: string[], input = "") =>
  spawnSync(process.execPath, args, { cwd: PROJECT, input, encoding: "utf8" });
const types = (input: string) => node(["node_modules/artifactr-sdk/bin/artifactr-sdk.js", "types"], input);

test.each([
  ["prints", async () => (await artifactr(["schema", "types"], { cwd: rig.server.folder })).stdout],
  [
    "serves",
    async () => (await fetch(`${rig.server.url}/v1/types`, { headers: (await rig.workspace()).headers })).text(),
  ],
])("the schemas that the server %s become types that the client and the hooks use", async (_, schemas) => {
  const folder = mkdtempSync(join(PROJECT, "types-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "kinds.ts"), types(await schemas()).stdout);
  writeFileSync(
    join(folder, "use.ts"),
    `import { connect } from "artifactr-sdk";
    import { useArtifact } from "artifactr-sdk/react";
    const size: number | undefined = useArtifact("a", "tree")?.data.children?.[0]?.task.size;
    const ws = connect({ url: "", workspace: "", token: "" });
    ws.create("to-do", { task: "text" });
    // @ts-expect-error
    ws.create("tree", { task: "text" });`,
  );
  const flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext"];
  const files = ["kinds.ts", "use.ts"].map((name) => join(folder, name));
  const { stdout, status } = node([join(ROOT, "sdk-ts/node_modules/typescript/bin/tsc"), ...flags, ...files]);
  expect([stdout, status]).toEqual(["", 0]);
});

test("a tuple keeps the types of its items", () => {
  const pair = { type: "array", prefixItems: [{ type: "string" }, { type: "number" }], items: false };
  expect(types(JSON.stringify({ a: { properties: { pair } } })).stdout).toContain("[string, number]");
});

test.each([
  ["nothing", "", "JSON"],
  ["a list", "[]", "not an object"],
  ["a refusal", '{"detail":{"type":"unauthenticated","message":"no token"}}', "no token"],
  ["a reference to a file", '{"doc":{"properties":{"a":{"$ref":"package.json"}}}}', "package.json"],
])("the types command refuses %s", (_, input, message) => {
  expect(types(input)).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining(message) });
});

test("a caller's own compiled module is used, in a Node with no WebSocket", async () => {
  const { url, workspace, token } = await rig.workspace();
  const script = `import { readFileSync } from "node:fs";
    delete globalThis.WebSocket;
    const { connect } = await import("artifactr-sdk");
    const options = ${JSON.stringify({ url, workspace, token })};
    await connect({ ...options, wasm: new Uint8Array(4) }).ready.catch((error) => console.log(error.code));
    const wasm = WebAssembly.compile(readFileSync(new URL(import.meta.resolve("artifactr-sdk/client.wasm"))));
    const ws = connect({ ...options, wasm });
    await ws.ready;
    console.log(ws.status.transport, (await ws.create("to-do", { task: "text" })).type);
    ws.close();`;
  expect(node(["--input-type=module", "-e", script])).toMatchObject({
    stdout: "wasm\nwebsocket applied\n",
    stderr: "",
  });
});

test("the wasm names no file of the machine that built it", () => {
  const wasm = readFileSync(join(PROJECT, "node_modules/artifactr-sdk/dist/client.wasm"), "latin1");
  expect(wasm).toContain("the changes do not fit");
  expect(wasm.match(/[\w/.-]+\.rs\b/g)).toBeNull();
});
