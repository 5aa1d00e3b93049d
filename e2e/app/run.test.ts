import { execSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { expect, onTestFinished, test } from "vitest";
import { ROOT } from "../support/server.ts";
import { launch, start } from "./run.ts";

async function started() {
  const run = await start();
  onTestFinished(async () => void (await run.stop()));
  return run;
}

async function takenAddress() {
  const server = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

test("the printed curl line creates a document, which the printed MCP address and token read", async () => {
  const run = await started();
  const { outcome } = JSON.parse(execSync(run.curl, { encoding: "utf8", stdio: "pipe" }));

  const client = new Client({ name: "test", version: "1" });
  const requestInit = { headers: { Authorization: `Bearer ${run.mcp.token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(run.mcp.url), { requestInit }));
  const target = { workspace_id: "demo", artifact_id: outcome.artifact_id };
  const read = await client.callTool({ name: "read_artifact", arguments: target });
  await client.close();

  expect(JSON.stringify(read.content)).toContain("# Hello");
  expect(existsSync(join(run.folder, "artifactr.db"))).toBe(true);
});

test.each(["SIGINT", "SIGTERM", "SIGHUP"] as const)("%s stops it cleanly, and the server with it", async (signal) => {
  const run = await started();
  expect((await fetch(`${run.url}/healthz`)).ok).toBe(true);
  expect(await run.stop(signal)).toMatchObject({ code: 0, stderr: "" });
  await expect(fetch(`${run.url}/healthz`)).rejects.toThrow();
});

test.each([
  {
    mistake: "a taken port",
    run: async () => launch({ ARTIFACTR_LISTEN: await takenAddress() }),
    says: /ARTIFACTR_LISTEN.*in use/,
  },
  {
    mistake: "a folder that cannot be made",
    run: () => launch({ ARTIFACTR_RUN_DIR: join(ROOT, "Makefile/data") }),
    says: /Makefile\/data.*ARTIFACTR_RUN_DIR/,
  },
  { mistake: "a model with no provider", run: () => launch({ MODEL: "qwen3" }), says: /MODEL.*PROVIDER:NAME/i },
  { mistake: "a missing binary", run: () => launch({}, join(ROOT, "missing")), says: /missing.*make build/ },
])("$mistake gives one line with the cause and the remedy", async ({ run, says }) => {
  const { code, stdout, stderr } = await (await run()).ended;
  expect(stderr.trimEnd().split("\n")).toEqual([expect.stringMatching(says)]);
  expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
});
