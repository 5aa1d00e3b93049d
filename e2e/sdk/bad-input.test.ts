import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { eventually } from "../support/client.ts";
import { connect, PROJECT, sdk } from "../support/sdk.ts";
import { token } from "../support/server.ts";
import { append, failureOf, online, open, reach, storedText, useServer } from "./rig.ts";

const rig = useServer(() => ({ config: "[limits]\nmax_bytes = 100000" }));

const cycle = {};
cycle.again = cycle;

test.each([
  ["NaN", Number.NaN, "invalid", /title is NaN/],
  ["a bigint", 1n, "invalid", /title is of type bigint/],
  ["a date", new Date(0), "invalid", /title is of type Date/],
  ["a hole in a list", [1, undefined], "invalid", /title.1 is of type undefined/],
  ["half a surrogate pair", "\ud83d", "invalid", /surrogate/],
  ["a cycle", cycle, "invalid", /cycle/],
  ["what the schema refuses", 7, "rejected", /title/],
  ["more than the size limit", "x".repeat(200_000), "rejected", /100000/],
])("an edit to %s leaves the view, and its error holds what was attempted", async (_, title, code, message) => {
  const ws = await online(await rig.workspace({ doc: "text" }));
  const before = ws.artifact("doc");
  const error = await failureOf(ws.edit("doc", (doc) => Object.assign(doc, { title })));

  expect(error).toBeInstanceOf(sdk.ArtifactrError);
  expect(error).toMatchObject({ code, message: expect.stringMatching(message), attempted: { base: before.data } });
  expect(error.attempted.data.title).toEqual(title);
  expect(ws.artifact("doc")).toEqual(before);
  expect(await append(ws, "doc", "!")).toMatchObject({ version: 2 });
});

test.each([
  ["an edit of nothing", (ws) => append(ws, "none", "x"), { rejection: { type: "not_found" } }],
  ["an edit as another kind", (ws) => ws.edit("doc", () => {}, { kind: "plan" }), { code: "invalid" }],
  ["an async edit", (ws) => ws.edit("doc", async () => {}), { code: "invalid" }],
  ["an edit whose function throws", (ws) => ws.edit("doc", (doc) => doc.no.such), { name: "TypeError" }],
  ["an unknown command", (ws) => ws.send({ type: "launch" }), { code: "invalid", attempted: { type: "command" } }],
  ["a bad id", (ws) => ws.createThread({ id: ".." }), { code: "invalid" }],
  ["an unknown kind", (ws) => ws.create("poem", {}), { attempted: { command: { kind: "poem" } } }],
  ["too much presence", async (ws) => ws.setPresence("é".repeat(2500)), { code: "invalid" }],
  ["presence that is not JSON", async (ws) => ws.setPresence("\ud83d"), { code: "invalid" }],
])("%s fails, and the client goes on", async (_, call, error) => {
  const ws = await online(await rig.workspace({ doc: "" }));
  expect(await failureOf(call(ws))).toMatchObject(error);
  expect(await append(ws, "doc", "!")).toMatchObject({ version: 2 });
  expect(ws.artifacts()).toHaveLength(1);
});

test("a look at a thread with no id finds nothing, before the start and after it", async () => {
  const ws = open(await rig.workspace());
  expect(ws.thread(undefined)).toBeUndefined();
  await reach(ws, "online");
  expect(ws.thread(null)).toBeUndefined();
});

test("an edit made inside another's function is not overwritten by it", async () => {
  const alice = await rig.workspace({ doc: "" });
  const ws = await online(alice);
  await ws.edit("doc", (doc) => {
    append(ws, "doc", " inner");
    doc.text += "outer";
  });
  await eventually(() => ws.status.pending === 0, "both edits");
  expect(await storedText(alice, "doc")).toBe("outer inner");
});

test.each([
  { url: "127.0.0.1:7400" },
  { url: "ws://127.0.0.1" },
  { workspace: "" },
  { token: undefined },
  { outboxLimit: 0 },
  { threads: "main" },
])("connect throws for %j", (bad) => {
  const options = { url: rig.server.url, workspace: "w", token: "t", ...bad };
  expect(() => connect(options)).toThrow(Object.keys(bad)[0]);
});

test.each([
  ["a wrong path", async () => ({ url: `${rig.server.url}/api` }), "protocol"],
  ["a bad token", async () => ({ token: "nonsense" }), "unauthenticated"],
  ["a function that gives bad tokens", async () => ({ token: () => "nonsense" }), "unauthenticated"],
  ["a token for other workspaces", async () => ({ token: await token("alice", { workspaces: ["x"] }) }), "forbidden"],
])("%s stops the client, and what waits for it, with the cause", async (_, options, code) => {
  const ws = open(await rig.workspace({ doc: "" }), await options());
  const errors = await Promise.all([ws.ready, append(ws, "doc", "x")].map(failureOf));
  expect(errors).toMatchObject([{ code }, { code }]);
  expect(ws.status).toMatchObject({ state: "stopped", retry_at: null, error: { code } });
});

test("a token function that fails shows in the status, and is asked again", async () => {
  const alice = await rig.workspace();
  let get = () => Promise.reject(new Error("the backend is down"));
  const ws = open(alice, { token: () => get() });
  await reach(ws, "offline");
  expect(ws.status.error.message).toContain("the backend is down");
  get = async () => alice.token;
  await ws.ready;
});

test("a full outbox refuses the next command and keeps the others", async () => {
  const [alice, proxy] = [await rig.workspace(), await rig.proxy()];
  proxy.refuse();
  const ws = open(alice.at(proxy.url), { outboxLimit: 2 });
  await reach(ws, "offline");
  expect(ws.status.error.code).toBe("unreachable");
  const [a, b, c] = ["a", "b", "c"].map((id) => ws.createThread({ id }));
  expect(await failureOf(c)).toMatchObject({ code: "outbox_full", attempted: { command: { thread_id: "c" } } });
  proxy.heal();
  await Promise.all([a, b]);
  expect(ws.threads().map(({ id }) => id)).toEqual(["a", "b"]);
});

test("calls that wait at close, and later ones, fail with what they attempted", async () => {
  const ws = await online(await rig.workspace({ doc: "" }));
  const waiting = append(ws, "doc", "a");
  await ws.close();
  expect(await Promise.all([waiting, append(ws, "doc", "b")].map(failureOf))).toMatchObject([
    { code: "closed", attempted: { data: { text: "a" } } },
    { code: "closed", attempted: { data: { text: "ab" } } },
  ]);
});

test("a listener that throws stops neither the others nor the client", async () => {
  const logged = vi.spyOn(console, "error").mockImplementation(() => {});
  onTestFinished(() => logged.mockRestore());
  const ws = await online(await rig.workspace({ doc: "" }));
  const versions = [];
  ws.subscribe(() => ws.no.such);
  ws.subscribe(() => versions.push(ws.artifact("doc").version));
  await append(ws, "doc", "a");
  expect(versions.at(-1)).toBe(2);
  expect(logged).toHaveBeenCalled();
});

test.each([
  ["nobody awaits is logged", "ws.create('poem', {})", /did not land[\s\S]*poem/, ""],
  ["is awaited is not logged", "try { await ws.create('poem', {}) } catch {}", /^$/, ""],
  ["has a listener goes there", "ws.onError((e) => console.log(e.code)); ws.create('poem', {})", /^$/, "rejected\n"],
])("a failure that %s, and Node ends by itself after close", async (_, code, stderr, stdout) => {
  const { url, workspace, token } = await rig.workspace();
  const script = `const ws = require("artifactr-sdk").connect(${JSON.stringify({ url, workspace, token })});
    (async () => { ${code}; await ws.createThread(); await ws.close(); })()`;
  const output = await promisify(execFile)(process.execPath, ["--input-type=commonjs", "-e", script], { cwd: PROJECT });
  expect(output).toEqual({ stdout, stderr: expect.stringMatching(stderr) });
});

/** The real server behind a relay, which can change what it says on a socket. */
async function relayed(alice, pass: (frame: string, to: WebSocket) => void) {
  const http = createServer(async (request, response) => {
    const answer = await fetch(alice.url + request.url, { headers: alice.headers });
    response.writeHead(answer.status).end(await answer.text());
  });
  new WebSocketServer({ server: http }).on("connection", (client) => {
    const server = new WebSocket(`${alice.base.replace("http", "ws")}/stream`, "artifactr.v1");
    const opened = once(server, "open");
    client.on("message", (frame) => opened.then(() => server.send(`${frame}`))).on("close", () => server.close());
    server.on("message", (frame) => pass(`${frame}`, client));
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => http.close().closeAllConnections());
  return alice.at(`http://127.0.0.1:${http.address().port}`);
}

test("unknown frames and events are passed over", async () => {
  const alice = await rig.workspace({ doc: "" });
  const ws = await online(
    await relayed(alice, (frame, to) => {
      for (const odd of ['{"type":"fireworks"}', "not JSON", Buffer.from([0])]) to.send(odd);
      to.send(frame.replace('"type":"app_event"', '"type":"from_the_future"'));
    }),
  );
  const states = new Set();
  ws.subscribe(() => states.add(ws.status.state));
  await alice.do("record_event", { name: "x" });
  await append(ws, "doc", "a");
  expect([ws.artifact("doc").version, ...states]).toEqual([2, "online"]);
});

test.each([
  [4400, "protocol"],
  [4403, "forbidden"],
])("a close with %i stops the client, which says why", async (close, code) => {
  const ws = open(await relayed(await rig.workspace(), (_, to) => to.close(close, "the reason")));
  expect(await failureOf(ws.ready)).toMatchObject({ code, message: expect.stringContaining("the reason") });
  expect(ws.status.state).toBe("stopped");
});
