/** Every route, command, frame, tool and resource, against every kind of caller. */

import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { Client, type Json } from "../../support/client.ts";
import { artifactr, ROOT } from "../../support/server.ts";
import {
  asTool,
  createDoc,
  editOf,
  exchange,
  furnish,
  jsonPatch,
  listen,
  MARK,
  openSession,
  pausedRun,
  replace,
  rpc,
  SURFACES,
  serveWithAgent,
  textEdit,
  textUntil,
} from "./support.ts";

const server = await serveWithAgent();

const LEVELS = ["nothing", "token", "read", "propose", "write"] as const;
type Level = (typeof LEVELS)[number];

/** Each caller's claims, the most that it meets, and how it is refused beyond that. */
const CALLERS: [string, Json, Level, string?][] = [
  ["no token", undefined, "nothing", "unauthenticated"],
  ["an expired token", { exp: 1 }, "nothing", "unauthenticated"],
  ["another workspace's token", { workspaces: ["other-*"] }, "token", "forbidden"],
  ["read access", { access: "read" }, "read", "forbidden"],
  ["propose access", { access: "propose" }, "propose", "forbidden"],
  ["write access", { access: "write" }, "write"],
];

const W = "/v1/workspaces/{workspace_id}";
const said = (id: string) => [{ id, role: "user", content: "Hi", parts: [{ type: "text", text: "Hi" }] }];

/** What a route needs, whether its reply shows the workspace's content, and the body to send. */
const ROUTES: Record<string, { needs: Level; shows?: boolean; body?: Json }> = {
  "get /healthz": { needs: "nothing" },
  "get /readyz": { needs: "nothing" },
  "get /v1/me": { needs: "token" },
  "get /v1/types": { needs: "token" },
  "get /v1/workspaces": { needs: "token" },
  [`get ${W}/snapshot`]: { needs: "read", shows: true },
  [`get ${W}/events`]: { needs: "read", shows: true },
  [`get ${W}/artifacts`]: { needs: "read", shows: true },
  [`get ${W}/artifacts/{artifact_id}`]: { needs: "read", shows: true },
  [`get ${W}/artifacts/{artifact_id}/revisions`]: { needs: "read", shows: true },
  [`get ${W}/artifacts/{artifact_id}/revisions/{version}`]: { needs: "read", shows: true },
  [`get ${W}/proposals`]: { needs: "read", shows: true },
  [`get ${W}/proposals/{proposal_id}`]: { needs: "read", shows: true },
  [`get ${W}/threads`]: { needs: "read", shows: true },
  [`get ${W}/threads/{thread_id}`]: { needs: "read", shows: true },
  [`get ${W}/threads/{thread_id}/events`]: { needs: "read", shows: true },
  [`get ${W}/runs`]: { needs: "read", shows: true },
  [`get ${W}/runs/{run_id}`]: { needs: "read", shows: true },
  [`get ${W}/sse`]: { needs: "read", shows: true },
  [`get ${W}/stream`]: { needs: "read", shows: true },
  [`get ${W}/chat/{thread_id}/messages`]: { needs: "read", shows: true },
  [`get ${W}/chat/{thread_id}/stream`]: { needs: "read" },
  [`post ${W}/commands`]: { needs: "propose", body: { command_id: "c", command: { type: "create_thread" } } },
  [`post ${W}/chat`]: { needs: "propose", body: { id: "chat", messages: said("m1") } },
  [`post ${W}/ag-ui`]: { needs: "propose", body: { threadId: "ag-ui", runId: "r", messages: said("m2") } },
};

/** The routes that the OpenAPI document leaves out, and their status with no token. `/mcp` is tried by its tools. */
const UNDESCRIBED = {
  "/v1/docs": 200,
  "/v1/openapi.json": 200,
  "/mcp": 401,
  "/.well-known/oauth-protected-resource": 404,
  "/.well-known/oauth-protected-resource/mcp": 404,
  "/v1/{*unknown}": 404,
};

/** The frames other than `hello`, which is the `stream` route, and `command`. Each needs `read`. */
const FRAMES = [{ type: "ping" }, { type: "presence", data: "here" }];

/** The tools that only read: what each needs, and its arguments. Those that need `read` show content. */
const READING_TOOLS: Record<string, [Level, ...string[]]> = {
  list_workspaces: ["token"],
  list_types: ["token"],
  get_snapshot: ["read"],
  read_events: ["read"],
  wait_for_events: ["read", "after_seq", "timeout_seconds"],
  list_artifacts: ["read"],
  read_artifact: ["read", "artifact_id"],
  list_revisions: ["read", "artifact_id"],
  list_proposals: ["read"],
  get_proposal: ["read", "proposal_id"],
  list_threads: ["read"],
  get_thread: ["read", "thread_id"],
  read_thread: ["read", "thread_id"],
  list_runs: ["read"],
  get_run: ["read", "run_id"],
};

/** Every command with what it needs. In this order, each one succeeds for a caller who may send it. */
function commands({ question, own, others, approved, declined }: Json): [Level, Json][] {
  const target = { kind: "artifact", artifact_id: "d", version: 1 };
  return [
    ["read", { type: "watch_run", run_id: question.run_id }],
    ["propose", { type: "create_artifact", kind: "doc", data: {} }],
    ["propose", editOf("e", 1, textEdit("", "Hello"))],
    ["propose", editOf("f", 1, jsonPatch(replace("/title", "Hello")))],
    ["propose", { type: "archive_artifact", artifact_id: "g", base_version: 1 }],
    ["propose", { type: "propose_change", change: editOf("d", 2, textEdit("first", "1st")) }],
    ["propose", { type: "withdraw_proposal", proposal_id: "own" }],
    ["propose", { type: "create_thread" }],
    ["propose", { type: "set_focus", thread_id: "t", artifact_ids: ["d"] }],
    ["propose", { type: "post_message", thread_id: "t", content: "Hello", kind: "notice" }],
    ["propose", { type: "give_feedback", feedback_type: "rating", target, value: { stars: 4 } }],
    ["propose", { type: "answer_deferred", ...question, answer: "Yes" }],
    ["propose", { type: "answer_deferred", ...declined, approved: false }],
    ["propose", { type: "stop_run", run_id: own.run_id }],
    ["write", { type: "answer_deferred", ...approved, approved: true }],
    ["write", { type: "stop_run", run_id: others.run_id }],
    ["write", { type: "respond_to_proposal", proposal_id: "p", decision: "accept" }],
    ["write", { type: "restore_artifact", artifact_id: "d", base_version: 3, version: 1 }],
    ["write", { type: "rename_thread", thread_id: "t", title: "New" }],
    ["write", { type: "set_thread_mode", thread_id: "t", mode: "suggest" }],
    ["write", { type: "record_event", name: "deployed" }],
  ];
}

/** A workspace in which all of `commands` apply. Over MCP its owner is an agent, so that what it made is its own. */
async function arena(surface: string) {
  const identity = surface === "MCP" ? { kind: "external_agent" } : {};
  const owner = await Client.open(server.url, "alice", identity);
  const [question, own, others, approved, declined] = await Promise.all([
    furnish(owner),
    pausedRun(owner, "own", "question"),
    pausedRun(await owner.as("pat"), "others", "question"),
    pausedRun(owner, "approved", "approval"),
    pausedRun(owner, "declined", "approval"),
    owner.do("propose_change", { proposal_id: "own", change: { type: "create_artifact", kind: "doc", data: {} } }),
    ...["e", "f", "g"].map((id) => createDoc(owner, id, "")),
  ]);
  const table = commands({ question, own, others, approved, declined });
  const sendable = table.filter(([, { type }]) => type !== "watch_run" || surface === "WebSocket");
  return { owner, identity, table: sendable };
}

async function callerIn(owner: Client, claims: Json, identity = {}): Promise<Client> {
  if (claims) return owner.as("alice", { ...identity, ...claims });
  return Object.defineProperty(owner.at(server.url), "headers", { value: {} });
}

/** What an attempt came to: the type of its refusal if it had one, and whether it showed the workspace's content. */
type Seen = { refused?: string; shown: boolean };
type Attempt = { name: string; needs: Level; shows: boolean; make: (caller: Client) => Promise<Seen> };

async function trySocket(caller: Client, sent: Json[]): Promise<Seen> {
  const isDone = (frames: Json[]) => ["replay_complete", "pong"].every((type) => frames.some((f) => f.type === type));
  const { frames, refused } = await exchange(caller, { presence: true }, [...sent, { type: "ping" }], isDone);
  const error = frames.find(({ type }) => type === "error");
  return { refused: refused ?? error?.message, shown: JSON.stringify(frames).includes(MARK) };
}

async function tryRoute(caller: Client, route: string, ids: Json): Promise<Seen> {
  const [method, template] = route.split(" ");
  if (template === `${W}/stream`) return trySocket(caller, []);
  const path = template.replace(/{(\w+)}/g, (_, name) => ids[name]);
  const body = JSON.stringify(ROUTES[route].body);
  const response = await fetch(server.url + path, { method, body, headers: caller.headers });
  const text = await textUntil(response, /replay_complete/);
  // A chat stream has begun by the time its command is refused, and says so in an error of its own.
  const inStream = /needs `\w+` access/.test(text) ? "forbidden" : undefined;
  const { detail, rejection } = response.ok ? { detail: null, rejection: null } : JSON.parse(text);
  return { refused: (detail ?? rejection)?.type ?? inStream, shown: text.includes(MARK) };
}

async function tryRpc(caller: Client, method: string, params: Json, headers = {}): Promise<Seen> {
  return seenIn(await rpc(caller, method, params, headers));
}

function seenIn({ body }: Json): Seen {
  const refusal = body.detail ?? body.error?.data.rejection ?? body.result?.structuredContent?.rejection;
  return { refused: refusal?.type, shown: JSON.stringify(body).includes(MARK) };
}

/** Everything that is not a command, on one furnished workspace. */
function attempts(workspace_id: string, run_id: string): Attempt[] {
  const ids: Json = { workspace_id, run_id, artifact_id: "d", version: 1, proposal_id: "p", thread_id: "t" };
  const values: Json = { ...ids, after_seq: 0, timeout_seconds: 1 };
  const uri = `artifactr://acme/${workspace_id}/artifacts/d`;
  const attempt = (name: string, needs: Level, shows: boolean, make: Attempt["make"]) => ({ name, needs, shows, make });
  return [
    ...Object.entries(ROUTES).map(([route, { needs, shows = false }]) =>
      attempt(route, needs, shows, (caller) => tryRoute(caller, route, ids)),
    ),
    ...FRAMES.map((frame) => attempt(frame.type, "read", true, (caller) => trySocket(caller, [frame]))),
    ...Object.entries(READING_TOOLS).map(([name, [needs, ...keys]]) => {
      const names = needs === "read" ? ["workspace_id", ...keys] : [];
      const params = { name, arguments: Object.fromEntries(names.map((key) => [key, values[key]])) };
      return attempt(name, needs, needs === "read", (caller) => tryRpc(caller, "tools/call", params));
    }),
    ...["tools/list", "resources/list", "resources/templates/list"].map((method) =>
      attempt(method, "token", false, (caller) => tryRpc(caller, method, {})),
    ),
    attempt("resources/read", "read", true, (caller) => tryRpc(caller, "resources/read", { uri })),
    attempt("resources/subscribe", "read", false, async (caller) =>
      tryRpc(caller, "resources/subscribe", { uri }, await openSession(caller)),
    ),
    attempt("subscriptions/listen", "read", false, (caller) => listen(caller, [uri]).then(seenIn)),
  ];
}

async function furnished() {
  const owner = await Client.open(server.url);
  return { owner, all: attempts(owner.workspace, (await furnish(owner)).run_id) };
}

describe("the table holds", () => {
  const names = (table: [Level, Json][], name: (command: Json) => string) => table.map(([, command]) => name(command));
  const table = commands({ question: {}, own: {}, others: {} });

  test("every route of the OpenAPI document", async () => {
    const { paths }: Json = await (await fetch(`${server.url}/v1/openapi.json`)).json();
    const routes = Object.keys(paths).flatMap((path) => Object.keys(paths[path]).map((method) => `${method} ${path}`));
    expect(new Set(Object.keys(ROUTES))).toEqual(new Set(routes));
  });

  test("every other route of the router", async () => {
    const source = readFileSync(`${ROOT}/server/src/http/router.rs`, "utf8");
    const paths = [...source.matchAll(/"(\/[^"]*)"/g)].map(([, path]) => path);
    expect(new Set(paths)).toEqual(new Set(Object.keys(UNDESCRIBED)));
    for (const [path, status] of Object.entries(UNDESCRIBED))
      expect((await fetch(server.url + path)).status, path).toBe(status);
  });

  test("every command and frame of the protocol's schema", async () => {
    const { $defs } = JSON.parse((await artifactr(["schema", "protocol"])).stdout);
    const kinds = (union: string) => new Set(Object.keys($defs[union].discriminator.mapping));
    expect(new Set(names(table, ({ type }) => type))).toEqual(kinds("Command"));
    expect(new Set(["hello", "command", ...FRAMES.map(({ type }) => type)])).toEqual(kinds("ClientFrame"));
  });

  test("every tool, each marked as read-only or not", async () => {
    const { tools } = (await rpc(await Client.open(server.url), "tools/list")).body.result;
    const marked = (readOnly: boolean) =>
      new Set(tools.filter((tool: Json) => tool.annotations.readOnlyHint === readOnly).map((tool: Json) => tool.name));
    expect(marked(true)).toEqual(new Set(Object.keys(READING_TOOLS)));
    expect(marked(false).add("watch_run")).toEqual(new Set(names(table, (command) => asTool(command).name)));
  });
});

describe.concurrent.for(CALLERS)("with %s", ([, claims, meets, refusal]) => {
  const may = (needs: Level) => LEVELS.indexOf(needs) <= LEVELS.indexOf(meets);

  test("each route, frame, reading tool and resource is open or refused", async ({ expect }) => {
    const { owner, all } = await furnished();
    const caller = await callerIn(owner, claims);
    for (const { name, needs, shows, make } of all) {
      const { refused, shown } = await make(caller);
      expect.soft(refused, name).toBe(may(needs) ? undefined : refusal);
      if (shows || !may(needs)) expect.soft(shown, name).toBe(may(needs));
    }
  });

  test.for(Object.entries(SURFACES))(
    "each command over %s is taken or refused",
    async ([surface, send], { expect }) => {
      const { owner, identity, table } = await arena(surface);
      const caller = await callerIn(owner, claims, identity);
      for (const [index, [needs, command]] of table.entries()) {
        const { rejection } = await send(caller, command, `try ${index}`);
        expect.soft(rejection?.type, JSON.stringify(command)).toBe(may(needs) ? undefined : refusal);
      }
      const log: Json[] = (await owner.get("events")).filter(({ command_id }: Json) => command_id?.startsWith("try "));
      const logged = table.flatMap(([needs], index) => (may(needs) && needs !== "read" ? `try ${index}` : []));
      expect([...new Set(log.map(({ command_id }) => command_id))]).toEqual(logged);
      expect(log.some(({ event }) => event.type.startsWith("artifact_"))).toBe(may("write"));
    },
  );
});

describe.concurrent("with another tenant's token, the same names", () => {
  const OTHER = { tenant: "globex" };

  test("show nothing and change nothing, on any route, tool or resource", async ({ expect }) => {
    const { owner, all } = await furnished();
    const [caller, log] = [await callerIn(owner, OTHER), await owner.get("events")];
    expect(await caller.get("../../workspaces")).not.toContain(owner.workspace);
    for (const { name, make } of all) {
      const { refused, shown } = await make(caller);
      expect.soft(shown, name).toBe(false);
      const isResource = ["resources/read", "resources/subscribe", "subscriptions/listen"].includes(name);
      expect.soft(isResource ? ["forbidden"] : [undefined, "not_found"], name).toContain(refused);
    }
    expect(await owner.get("events")).toEqual(log);
  });

  test.for(Object.entries(SURFACES))("reach nothing by a command over %s", async ([surface, send], { expect }) => {
    const { owner, identity, table } = await arena(surface);
    const [caller, log] = [await callerIn(owner, OTHER, identity), await owner.get("events")];
    for (const [, command] of table) {
      const isNew = ["create_artifact", "create_thread", "record_event"].includes(command.type);
      expect.soft((await send(caller, command)).rejection?.type, command.type).toBe(isNew ? undefined : "not_found");
    }
    expect(await owner.get("events")).toEqual(log);
  });
});
