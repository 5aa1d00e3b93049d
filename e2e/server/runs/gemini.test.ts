import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Client, type Json } from "../../support/client.ts";
import { Server } from "../../support/server.ts";
import { Chat } from "./rig.ts";

const chunk = (parts: Json[], finishReason?: string) => ({
  candidates: [{ content: { role: "model", parts }, finishReason }],
});
const create = (artifact_id: string) => ({
  functionCall: { name: "create_artifact", args: { artifact_id, kind: "doc", data: { text: artifact_id } } },
});

let next: Json[] | undefined;
const model = createServer((request, response) => {
  const chunks = next ?? [chunk([{ text: "Done." }], "STOP")];
  next = undefined;
  request.resume().on("end", () => {
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(chunks.map((one) => `data: ${JSON.stringify(one)}\r\n\r\n`).join(""));
  });
});
let server: Server;

beforeAll(async () => {
  await once(model.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(model.address() as AddressInfo).port}/v1beta`;
  const config = `[agent]\nprovider = "gemini"\nmodel = "scripted"\nbase_url = "${url}"\nmax_retries = 0`;
  server = await Server.start({ config });
});
afterAll(() => server.dispose().finally(() => model.close().closeAllConnections()));

async function chatWith(...chunks: Json[]) {
  const client = await Client.open(server.url);
  await client.do("create_thread", { thread_id: "t" });
  next = chunks;
  return new Chat(client, { requests: [] });
}

test("calls of one tool in separate chunks, and a call with no arguments, are all made", async () => {
  const list = { functionCall: { name: "list_artifacts" } };
  const chat = await chatWith(chunk([create("a")]), chunk([create("b")]), chunk([list], "STOP"));
  expect(await chat.turn()).toMatchObject({ status: "completed" });
  expect(await chat.statuses()).toEqual(["ok", "ok", "ok"]);
  expect(await chat.client.get("artifacts")).toMatchObject([{ id: "a" }, { id: "b" }]);
});

test.each([
  [undefined, "cut_short"],
  ["MALFORMED_FUNCTION_CALL", "provider"],
])("a reply whose finish reason is %s fails as %s", async (finishReason, reason) => {
  const chat = await chatWith(chunk([{ text: "Half" }], finishReason));
  expect(await chat.turn()).toMatchObject({ status: "failed", reason });
});
