import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { call } from "../../support/model.ts";
import { TOOL_TOKEN } from "../../support/tool-server.ts";
import { refund, useRig } from "./rig.ts";

const rig = useRig();
const stock = call("shop__stock", { item: "tea" });

beforeEach(() => {
  rig.tools.calls.length = 0;
});

test("a safe tool is offered with its schema and called without approval", async () => {
  const chat = await rig.chat([stock]);
  expect(await chat.turn()).toMatchObject({ status: "completed" });
  expect(chat.requests[0].body.tools.map((tool) => tool.function)).toContainEqual(
    expect.objectContaining({
      name: "shop__stock",
      description: "Count an item.",
      parameters: expect.objectContaining({ required: ["item"] }),
    }),
  );
  expect(chat.requests[0].tools.filter((name) => name.startsWith("shop"))).toEqual(["shop__stock", "shop__refund"]);
  expect(chat.requests[1].last).toBe("12 of tea in stock");
  expect(rig.tools.calls).toEqual([{ tool: "stock", args: { item: "tea" } }]);
});

test("any other tool waits for approval, and only the approved calls are made, once", async () => {
  const chat = await rig.chat([[refund("1", "r1"), refund("2", "r2"), refund("3", "r3")]]);
  const { run_id, requests } = await chat.pause();
  expect(requests[0]).toEqual({
    tool_call_id: "r1",
    tool_name: "shop__refund",
    kind: "approval",
    args: { order: "1" },
  });
  await chat.client.do("answer_deferred", { run_id, tool_call_id: "r1", approved: true });
  await chat.client.do("answer_deferred", { run_id, tool_call_id: "r2", approved: false, answer: "Too old" });
  expect(rig.tools.calls).toEqual([]);
  await chat.client.do("answer_deferred", { run_id, tool_call_id: "r3", approved: true });
  await chat.events("run_ended", 1);
  expect(rig.tools.calls.map(({ args }) => args.order)).toEqual(["1", "3"]);
  expect(chat.history()?.slice(2)).toEqual([
    "tool> refunded 1",
    expect.stringMatching(/declined.*Too old/),
    "tool> refunded 3",
  ]);
});

test("an approval covers one call, not the next with the same id", async () => {
  const chat = await rig.chat([refund("1"), refund("2")]);
  const { run_id } = await chat.pause();
  await chat.client.do("answer_deferred", { run_id, tool_call_id: "r", approved: true });
  const [, second] = await chat.events("run_paused", 2);
  expect(second.requests).toMatchObject([{ args: { order: "2" } }]);
  expect(rig.tools.calls).toHaveLength(1);
});

test("a tool's error goes to the model, and the run goes on", async () => {
  const chat = await rig.chat([refund("unknown")]);
  const { run_id } = await chat.pause();
  await chat.client.do("answer_deferred", { run_id, tool_call_id: "r", approved: true });
  expect(await chat.events("run_ended", 1)).toMatchObject([{ status: "completed" }]);
  expect(await chat.statuses()).toEqual(["error"]);
  expect(chat.requests[1].last).toContain("no such order");
});

test("bad arguments go back to the model to repair", async () => {
  const chat = await rig.chat([call("shop__stock", { item: 5 }), stock]);
  await chat.turn();
  expect(chat.requests[1].last).toContain("item");
  expect(rig.tools.calls).toEqual([{ tool: "stock", args: { item: "tea" } }]);
});

test("a server that goes down fails that call, not the run, and its token is shown nowhere", async () => {
  const goDown = () => rig.tools.close().then(() => stock);
  const comeBack = () => rig.tools.listen().then(() => stock);
  const chat = await rig.chat([goDown, comeBack]);
  expect(await chat.turn()).toMatchObject({ status: "completed" });
  expect(await chat.statuses()).toEqual(["error", "ok"]);
  expect(chat.requests[1].last).toMatch(/`shop` cannot be reached/);
  const shown = JSON.stringify([await chat.client.get("events"), chat.requests, rig.server.output]);
  expect(shown).not.toContain(TOOL_TOKEN);
});

test("a server that is down at start-up stops nothing, and its tools appear once it is up", async () => {
  const config = rig.model.config() + rig.tools.config().replace(/token = .*/, 'token_env = "SHOP_TOKEN"');
  await rig.tools.close();
  await rig.restart({ config, env: { SHOP_TOKEN: TOOL_TOKEN } });
  const chat = await rig.chat();
  expect(await chat.turn()).toMatchObject({ status: "completed" });
  await rig.tools.listen();
  expect(chat.requests[0].tools).not.toContain("shop__stock");
  const offered = () => chat.turn().then(() => chat.requests.at(-1)?.tools);
  await expect.poll(offered, { interval: 500, timeout: 60_000 }).toContain("shop__stock");
});

/** The agent's tools, when its one tool server is `answer`. */
async function toolsOf(answer: RequestListener, path = "/mcp") {
  const http = createServer(answer).listen(0, "127.0.0.1");
  await once(http, "listening");
  onTestFinished(() => http.close().closeAllConnections());
  const url = `http://127.0.0.1:${(http.address() as AddressInfo).port}${path}`;
  await rig.restart({ config: `${rig.model.config()}[[agent.mcp]]\nname = "odd"\nurl = "${url}"` });
  const chat = await rig.chat();
  await chat.turn();
  return chat.requests[0].tools.filter((name) => name.startsWith("odd"));
}

test("a tool whose schema is a union is left out", async () => {
  const tools = [
    { name: "plain", inputSchema: { type: "object" } },
    { name: "union", inputSchema: { type: "object", oneOf: [] } },
  ];
  const initialize = { protocolVersion: "2025-11-25", capabilities: {}, serverInfo: { name: "odd", version: "1" } };
  const answer: RequestListener = async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method } = await json(request);
    if (id === undefined) return response.writeHead(202).end();
    const result = { initialize, "tools/list": { tools } }[method];
    const reply = { jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "unknown" } }) };
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(reply));
  };
  expect(await toolsOf(answer)).toEqual(["odd__plain"]);
});

test("a redirect to another server is not followed", async () => {
  const location = `${rig.model.url}/chat/completions`;
  const before = rig.model.requests.length;
  expect(await toolsOf((_, response) => response.writeHead(307, { location }).end())).toEqual([]);
  expect(rig.server.output).toMatch(/cannot list.*307/);
  expect(rig.model.requests).toHaveLength(before + 1);
});

test("a secret in a tool server's URL is not logged", async () => {
  expect(await toolsOf((_, response) => response.destroy(), "?key=hunter2")).toEqual([]);
  expect(rig.server.output).not.toContain("hunter2");
});
