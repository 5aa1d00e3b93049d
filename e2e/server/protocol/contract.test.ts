/** What the server sends, against the documents that it gives of itself. */

import { Ajv2020 } from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import { describe, expect, test } from "vitest";
import { Client, type Json } from "../../support/client.ts";
import { artifactr } from "../../support/server.ts";
import { editOf, furnish, jsonPatch, pausedRun, replace, serveWithAgent, textEdit } from "./support.ts";

const server = await serveWithAgent({ config: "[limits]\nmax_bytes = 65536" });
const openapi = await (await fetch(`${server.url}/v1/openapi.json`)).json();
const protocol = JSON.parse((await artifactr(["schema", "protocol"])).stdout);

/** The documents leave room for later fields. Closed, they also show a field that is sent and not described. */
function closed(document: Json): Json {
  return JSON.parse(JSON.stringify(document), (_, node) =>
    node?.type === "object" && node.properties ? { additionalProperties: false, ...node } : node,
  );
}

const ajv = new Ajv2020({ strict: false, logger: false });
addFormats(ajv);
ajv.addSchema(closed(openapi), "openapi").addSchema(closed(protocol), "protocol");

function expectFit(value: Json, document: string, ...path: (string | number)[]): void {
  const pointer = path.map((key) => encodeURIComponent(`${key}`.replaceAll("/", "~1"))).join("/");
  ajv.validate(`${document}#/${pointer}`, value);
  expect(ajv.errors, JSON.stringify(value)).toBeNull();
}

function expectDescribed(route: string, method: string, { status, body }: Json): void {
  expectFit(body, "openapi", "paths", route, method, "responses", status, "content", "application/json", "schema");
}

const kindsOf = (union: string) => Object.keys(protocol.$defs[union].discriminator.mapping).sort();
const unique = (names: string[]) => [...new Set(names)].sort();

const alice = await Client.open(server.url);
const early = await alice.socket({ presence: true });
await early.until("replay_complete");
const question = await furnish(alice);

test("every kind of frame, command, event and outcome fits the protocol's schema", async () => {
  const socket = await alice.socket({ presence: true });
  const commands = [
    { type: "watch_run", run_id: question.run_id },
    { type: "answer_deferred", ...question, answer: { more: true } },
    { type: "answer_deferred", ...(await pausedRun(alice, "v", "approval")), approved: true },
    { type: "respond_to_proposal", proposal_id: "p", decision: "accept", changes: jsonPatch(replace("/title", "T")) },
    { ...editOf("d", 2, textEdit("first", "1st")), rebase: true },
    { type: "archive_artifact", artifact_id: "d", base_version: 4 },
    { type: "restore_artifact", artifact_id: "d", base_version: 5, version: 1 },
    { type: "create_artifact", kind: "plan", data: { tasks: { a: { title: "Ship" } } } },
    { type: "propose_change", proposal_id: "q", change: { type: "create_artifact", kind: "doc", data: {} } },
    { type: "withdraw_proposal", proposal_id: "q" },
    { type: "propose_change", change: { type: "archive_artifact", artifact_id: "d", base_version: 6 } },
    { type: "create_thread", thread_id: "u" },
    { type: "rename_thread", thread_id: "u", title: "Notes" },
    { type: "set_thread_mode", thread_id: "u", mode: "suggest" },
    { type: "set_focus", thread_id: "u", artifact_ids: ["d"] },
    { type: "post_message", thread_id: "u", content: "Hello", kind: "notice" },
    {
      type: "give_feedback",
      feedback_type: "rating",
      target: { kind: "turn", run_id: question.run_id },
      value: { stars: 5 },
    },
    { type: "record_event", name: "deployed" },
    { type: "stop_run", run_id: "unknown" },
  ].map((command, index) => ({ type: "command", command_id: `c${index}`, command }));
  for (const frame of [{ type: "presence", data: { cursor: 1 } }, ...commands, { type: "ping" }]) {
    expectFit(frame, "protocol", "$defs", "ClientFrame");
    socket.put(frame);
  }
  socket.put({ type: "wave" });
  await socket.until((frame) => frame.command_id === commands.at(-1)?.command_id);
  await alice.logAfter("run_ended", 2);
  await early.until("peer_presence");
  socket.close();
  await early.until("peer_left");

  const frames = [...early.frames, ...socket.frames];
  for (const frame of frames) expectFit(frame, "protocol", "$defs", "ServerFrame");
  const events = (await alice.get("events")).map(({ event }: Json) => event.type);
  expect(unique(frames.map(({ type }) => type))).toEqual(kindsOf("ServerFrame"));
  expect(unique(commands.map(({ command }) => command.type))).toEqual(kindsOf("Command"));
  expect(unique(events)).toEqual(kindsOf("Event"));
  expect(unique(frames.flatMap(({ outcome }) => outcome?.type ?? []))).toEqual(kindsOf("Outcome"));
});

const JSON_READS = Object.keys(openapi.paths).filter(
  (route) => openapi.paths[route].get?.responses[200]?.content["application/json"],
);

test.for(JSON_READS)("GET %s answers as the OpenAPI document says, with and without a token", async (route) => {
  const ids: Json = { workspace_id: alice.workspace, artifact_id: "d", version: 2, proposal_id: "p", thread_id: "t" };
  const url = server.url + route.replace(/{(\w+)}/g, (_, name) => ids[name] ?? question.run_id);
  for (const [headers, status] of [[alice.headers, 200] as const, [{}, 401] as const]) {
    const response = await fetch(url, { headers });
    const body = await response.json();
    expect([response.status, response.headers.get("content-type")]).toEqual([status, "application/json"]);
    expect(body).not.toEqual([]);
    expectDescribed(route, "get", { status, body });
  }
});

describe("a refusal is typed, names what is at fault, and is described", () => {
  const WORKSPACE = "/v1/workspaces/{workspace_id}";
  const invalid = (path: string, cause = "") => ({
    type: "validation_failed",
    errors: [{ path, message: expect.stringContaining(cause) }],
  });
  const missing = (entity: string, id = "x") => ({ type: "not_found", entity, id });
  const routeOf = (path: string) =>
    Object.keys(openapi.paths).find((route) =>
      new RegExp(`^${route.replace(/{\w+}/g, "[^/]+")}$`).test(`/v1/workspaces/w/${path.split("?")[0]}`),
    );

  test.for([
    ["artifacts/x", 404, missing("artifact")],
    ["artifacts/x/revisions", 404, missing("artifact")],
    ["artifacts/d/revisions/99", 404, missing("artifact version", "d v99")],
    ["proposals/x", 404, missing("proposal")],
    ["threads/x/events", 404, missing("thread")],
    ["runs/x", 404, missing("run")],
    ["artifacts/d/revisions/last", 422, invalid("version")],
    ["artifacts/%0A", 422, invalid("artifact_id", "control")],
    ["threads/%00", 422, invalid("thread_id", "control")],
    ["threads/%ff", 422, invalid("path", "thread_id")],
    ["artifacts?include_archived=perhaps", 422, invalid("include_archived")],
    ["proposals?status=lost", 422, invalid("status", "pending")],
    ["events?limit=1&last=1", 422, invalid("last", "limit")],
    ["events?before_seq=1.5", 422, invalid("before_seq")],
    ["stream", 422, invalid("upgrade", "WebSocket")],
  ] as const)("GET %s", async ([path, status, detail]) => {
    const reply = await alice.request(path);
    expect(reply).toMatchObject({ status, body: { detail } });
    expectDescribed(`${routeOf(path)}`, "get", reply);
  });

  const frame = (command: Json) => JSON.stringify({ command_id: crypto.randomUUID(), command });
  const create = (kind: string, data: Json) => frame({ type: "create_artifact", kind, data });
  const onArtifact = { kind: "artifact", artifact_id: "d", version: 1 };
  const rate = (target: Json, value: Json) => frame({ type: "give_feedback", feedback_type: "rating", target, value });
  const deep = JSON.parse(`${'{"a":'.repeat(65)}1${"}".repeat(65)}`);

  test.for([
    ["no JSON", "{", 422, { detail: invalid("body", "JSON") }],
    ["no UTF-8", new Uint8Array([0x22, 0xff, 0x22]), 422, { detail: invalid("body", "UTF-8") }],
    ["no command id", '{"command":{"type":"create_thread"}}', 422, { detail: invalid("body", "command_id") }],
    ["an unknown command", frame({ type: "fly" }), 422, { detail: invalid("command.type", "create_artifact") }],
    ["an unknown field", frame({ type: "create_thread", titel: "" }), 422, { detail: invalid("command.titel") }],
    [
      "too long an id",
      frame({ type: "stop_run", run_id: "x".repeat(257) }),
      422,
      { detail: invalid("command.run_id", "256") },
    ],
    ["data that is no object", create("doc", []), 422, { detail: invalid("command.data") }],
    ["version 0", frame(editOf("d", 0, textEdit("a", "b"))), 422, { detail: invalid("command.base_version") }],
    [
      "half a text edit",
      frame(editOf("d", 1, { kind: "text_edits" })),
      422,
      { detail: invalid("command.patch", "edits") },
    ],
    ["too many bytes", create("doc", { text: "x".repeat(65536) }), 413, { detail: { type: "too_large" } }],
    ["an unknown kind", create("x", {}), 404, { rejection: missing("artifact type") }],
    ["unfit data", create("plan", { tasks: { a: { title: 1 } } }), 422, { rejection: invalid("/tasks/a/title") }],
    ["data too deep", create("free", deep), 422, { rejection: invalid("data", "64") }],
    ["a stale edit", frame(editOf("d", 1, textEdit("a", "b"))), 409, { rejection: { type: "version_conflict" } }],
    ["a used id", frame({ type: "create_thread", thread_id: "t" }), 409, { rejection: { type: "invalid_state" } }],
    ["unfit feedback", rate(onArtifact, { stars: 6 }), 422, { rejection: invalid("/stars", "5") }],
    ["the wrong target", rate({ kind: "thread", thread_id: "t" }, {}), 422, { rejection: invalid("target", "turn") }],
  ] as const)("POST commands with %s", async ([, body, status, expected]) => {
    const { head_seq } = await alice.get("snapshot");
    const reply = await alice.request("commands", { method: "POST", body });
    expect(reply).toMatchObject({ status, body: expected });
    expectDescribed(`${WORKSPACE}/commands`, "post", reply);
    expect(await alice.get(`events?after_seq=${head_seq}`)).toEqual([]);
  });

  test.for([
    ["GET", "nothing", 404, { type: "not_found", entity: "route" }],
    ["GET", "../../../nothing", 404, missing("route", "/nothing")],
    ["DELETE", "artifacts/d", 405, invalid("method", "DELETE")],
  ] as const)("%s %s", async ([method, path, status, detail]) => {
    const reply = await alice.request(path, { method });
    expect(reply).toMatchObject({ status, body: { detail } });
    expectFit(reply.body, "openapi", "components", "schemas", "Refusal");
  });
});
