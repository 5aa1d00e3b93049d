/** What the protocol's tests share: a server with everything configured, and one way to use each surface. */

import { randomUUID } from "node:crypto";
import { CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY } from "@modelcontextprotocol/client";
import { afterAll } from "vitest";
import { type Client, eventually, type Json } from "../../support/client.ts";
import { call, Model, type ModelRequest } from "../../support/model.ts";
import { ROOT, Server, type ServerOptions } from "../../support/server.ts";
import { ToolServer } from "../../support/tool-server.ts";

/** A word in everything that `furnish` writes, by which a test can tell that a reply shows it. */
export const MARK = "marzipan";

export const RATING = {
  type: "object",
  required: ["stars"],
  properties: { stars: { type: "integer", minimum: 1, maximum: 5 }, note: { type: "string", default: "" } },
};

const TYPES = `
[types]
doc = { schema = '${ROOT}server/templates/types/doc.json' }
plan = { schema = '${ROOT}server/templates/types/plan.json', write_policy = "propose" }
free = { schema = "free.json" }

[feedback]
rating = { schema = "rating.json", targets = ["artifact", "turn"] }
`;

/** A server that lasts as long as the file's tests. */
export async function serve(options: ServerOptions = {}): Promise<Server> {
  const files = { "free.json": '{"type": "object"}', "rating.json": JSON.stringify(RATING), ...options.files };
  const server = await Server.start({ ...options, files, config: `${TYPES}\n${options.config ?? ""}` });
  afterAll(() => server.dispose());
  return server;
}

/** As `serve`, with an agent that pauses when a thread's first message asks it to. */
export async function serveWithAgent(options: ServerOptions = {}): Promise<Server> {
  const [model, tools] = await Promise.all([Model.start(), ToolServer.start()]);
  model.otherwise = ({ body, messages }: ModelRequest) => {
    const says = (cue: string) => messages.some(({ text }) => text.includes(cue));
    if (body.messages.some((message: Json) => message.role === "tool")) return "Done.";
    if (says("pause for question")) return call("ask_user", { question: `More ${MARK}?` });
    return says("pause for approval") ? call("shop__refund", { order: "7" }) : "Done.";
  };
  afterAll(() => Promise.all([model.close(), tools.close()]));
  return serve({ ...options, config: `${model.config()}${tools.config()}${options.config ?? ""}` });
}

export const textEdit = (old: string, text: string) => ({ kind: "text_edits", edits: [{ old, new: text }] });
export const jsonPatch = (...ops: Json[]) => ({ kind: "json_patch", ops });
export const replace = (path: string, value: Json) => ({ op: "replace", path, value });

export const createDoc = (client: Client, artifact_id: string, text: string) =>
  client.do("create_artifact", { artifact_id, kind: "doc", data: { text } });

export const editOf = (artifact_id: string, base_version: number, patch: Json) => ({
  type: "edit_artifact",
  artifact_id,
  base_version,
  patch,
});

/** Opens a thread whose run waits, and returns the fields with which to answer it. */
export async function pausedRun(client: Client, thread_id: string, kind: "question" | "approval") {
  await client.do("create_thread", { thread_id, title: MARK });
  const { run_id } = await client.do("post_message", { thread_id, content: `${MARK}: pause for ${kind}` });
  const request = await eventually(async () => (await client.get(`runs/${run_id}`)).pending[0], "the run to pause");
  return { run_id, tool_call_id: request.tool_call_id };
}

/** Fills a workspace: the doc `d` at version 2, Pat's proposal `p` on it, and the thread `t`, paused on a question. */
export async function furnish(client: Client) {
  await createDoc(client, "d", `${MARK} one two`);
  await client.do("edit_artifact", editOf("d", 1, textEdit("one", "first")));
  const change = editOf("d", 2, textEdit("two", "second"));
  await (await client.as("pat")).do("propose_change", { proposal_id: "p", change, rationale: MARK });
  return pausedRun(client, "t", "question");
}

/** A response's text: all of it, or for a stream that stays open, as much as holds `end`. */
export async function textUntil(response: Response, end: RegExp): Promise<string> {
  let text = "";
  for await (const chunk of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
    text += chunk;
    if (end.test(text)) break;
  }
  return text;
}

/** One JSON-RPC request to `/mcp`, for where a client library would hide the HTTP status. */
export async function rpc(client: Client, method: string, params: Json = {}, headers: Record<string, string> = {}) {
  const response = await fetch(`${client.url}/mcp`, {
    method: "POST",
    headers: {
      ...client.headers,
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      ...headers,
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
  });
  const text = await textUntil(response, /^data: {.*\n/m);
  const body: Json = JSON.parse(/^(?:data: )?({.*)$/m.exec(text)?.[1] ?? "null");
  return { status: response.status, headers: response.headers, body };
}

/** Opens a 2025 session, and returns the header that names it. */
export async function openSession(client: Client): Promise<Record<string, string>> {
  const hello = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "test", version: "1" } };
  return { "mcp-session-id": `${(await rpc(client, "initialize", hello)).headers.get("mcp-session-id")}` };
}

/** The first answer to a subscription to `uris`. */
export function listen(client: Client, uris: string[]) {
  const [method, version] = ["subscriptions/listen", "2026-07-28"];
  const _meta = { [PROTOCOL_VERSION_META_KEY]: version, [CLIENT_CAPABILITIES_META_KEY]: {} };
  const params = { _meta, notifications: { resourceSubscriptions: uris } };
  return rpc(client, method, params, { "mcp-protocol-version": version, "mcp-method": method });
}

/** The MCP tool and arguments that send a command. */
export function asTool({ type, patch, changes, change, ...fields }: Json): { name: string; arguments: Json } {
  if (change) {
    const { name, arguments: inner } = asTool(change);
    return { name, arguments: { ...inner, propose: true, rationale: fields.rationale } };
  }
  if (patch?.kind === "text_edits") return { name: "edit_text", arguments: { ...fields, ...patch.edits[0] } };
  return { name: type, arguments: { ...fields, ops: patch?.ops, changes: changes?.ops } };
}

export type Answer = { outcome?: Json; rejection?: Json };
type Send = (client: Client, command: Json, commandId?: string) => Promise<Answer>;

const CLOSES: Record<number, string> = { 4401: "unauthenticated", 4403: "forbidden" };

/** Sends frames on a new socket. Returns those that came until `isDone`, or until a close, which is a refusal. */
export async function exchange(client: Client, hello: Json, sent: Json[], isDone: (frames: Json[]) => boolean) {
  const socket = await client.socket(hello);
  for (const frame of sent) socket.put(frame);
  const ending: { refused?: string } = {};
  void socket.closed.then(({ code }) => Object.assign(ending, { refused: CLOSES[code] ?? `close ${code}` }));
  await eventually(() => isDone(socket.frames) || ending.refused, "an answer");
  socket.close();
  return { frames: socket.frames, ...ending };
}

/** Each surface's way to send a command. A refusal of the caller comes back as a rejection too. */
export const SURFACES: Record<"REST" | "WebSocket" | "MCP", Send> = {
  async REST(client, command, commandId) {
    const { outcome, rejection, detail } = await client.send(command, commandId);
    return outcome ? { outcome } : { rejection: rejection ?? detail };
  },
  async WebSocket(client, command, command_id = randomUUID()) {
    const resultIn = (frames: Json[]) => frames.find(({ type }) => type === "command_result");
    const sent = [{ type: "command", command_id, command }];
    const { frames, refused } = await exchange(client, { from_head: true }, sent, resultIn);
    const { outcome, rejection } = resultIn(frames) ?? { rejection: { type: refused } };
    return outcome ? { outcome } : { rejection };
  },
  async MCP(client, command, command_id) {
    const tool = asTool(command);
    const addressed = { ...tool.arguments, workspace_id: client.workspace, command_id };
    const { result, detail } = (await rpc(client, "tools/call", { ...tool, arguments: addressed })).body;
    if (detail) return { rejection: detail };
    return result.isError ? result.structuredContent : { outcome: result.structuredContent };
  },
};

/** The claims of a token that ends in a few seconds: long enough to connect on a loaded machine. */
export const shortLived = () => ({ exp: Date.now() / 1000 + 8 });
