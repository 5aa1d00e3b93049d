import { afterAll, beforeAll, describe, expect } from "vitest";
import { createDoc, follow, metricsOf, note, ofType, post, Rig, startRun, test, upTo } from "../cluster/rig.ts";
import { listen, openSession, rpc } from "../server/protocol/support.ts";
import { Client, eventually, type Json } from "../support/client.ts";
import { call, Gate } from "../support/model.ts";
import { cappedNode } from "./capped.ts";

const MIB = 1 << 20;
const MAX_BYTES = 4 * MIB;
const MAX_VALUES = MAX_BYTES / 8;

const body = (command: Json) => JSON.stringify({ command_id: crypto.randomUUID(), command });
/** `RAW` stands for JSON that `JSON.stringify` could not write. */
const withRaw = (command: Json, raw: string) => body(command).replace('"RAW"', raw);
const create = (data: Json, artifact_id = "new") => ({ type: "create_artifact", kind: "any", artifact_id, data });
const edit = (patch: Json) => ({ type: "edit_artifact", artifact_id: "base", base_version: 1, patch });
const ops = (list: Json[]) => edit({ kind: "json_patch", ops: list });
const nested = (depth: number) => "[".repeat(depth) + "]".repeat(depth);
const zeros = (count: number) => `[${Array(count).fill(0)}]`;
const copy = (from: string, path: string) => ({ op: "copy", from, path });

interface Limit {
  name: string;
  /** The data of the artifact `base`. */
  base?: Json;
  /** A request's body, for a size. */
  make: (size: number) => string;
  /** The largest size that is taken, and a size far past it. */
  sizes: [number, number];
  /** What the refusal must name. */
  names: number;
}

const LIMITS: Limit[] = [
  {
    name: "a body",
    make: (size) => body(note()).padEnd(size),
    sizes: [MAX_BYTES, MAX_BYTES + 200_000],
    names: MAX_BYTES,
  },
  {
    name: "data grown by a patch",
    base: { a: "x".repeat(3 * MIB) },
    make: (size) => body(ops([{ op: "add", path: "/b", value: "x".repeat(size) }])),
    sizes: [MIB - '{"a":"","b":""}'.length, 3 * MIB],
    names: MAX_BYTES,
  },
  {
    name: "data doubled again and again",
    base: { a: ["x".repeat(1000)] },
    make: (size) => body(ops(upTo(size).map(() => copy("/a", "/a/-")))),
    sizes: [12, 60],
    names: MAX_BYTES,
  },
  { name: "depth", make: (size) => withRaw(create({ a: "RAW" }), nested(size - 1)), sizes: [64, MIB], names: 64 },
  {
    name: "depth grown by a patch",
    base: { a: [] },
    make: (size) => body(ops(upTo(size - 2).flatMap(() => wrapOnce))),
    sizes: [64, 3000],
    names: 64,
  },
  {
    name: "operations in a patch",
    base: { a: 0 },
    make: (size) => body(ops(upTo(size).map((value) => ({ op: "replace", path: "/a", value })))),
    sizes: [10_000, 80_000],
    names: 10_000,
  },
  {
    name: "edits in a patch",
    base: { text: "0" },
    make: (size) =>
      body(edit({ kind: "text_edits", edits: upTo(size).map((n) => ({ old: `${n - 1}`, new: `${n}` })) })),
    sizes: [10_000, 120_000],
    names: 10_000,
  },
  { name: "an id", make: (size) => body(create({}, "x".repeat(size))), sizes: [256, 3 * MIB], names: 256 },
  {
    name: "a thread's title",
    make: (size) => body({ type: "create_thread", title: "x".repeat(size) }),
    sizes: [4096, 3 * MIB],
    names: 4096,
  },
];

const wrapOnce = [
  { op: "add", path: "/b", value: [] },
  { op: "move", from: "/a", path: "/b/0" },
  { op: "move", from: "/b", path: "/a" },
];

describe("with its memory capped, the server", () => {
  const shared = new Rig();
  let url: string;
  beforeAll(async () => {
    [{ url }] = await cappedNode(shared);
  });
  afterAll(() => shared.end());

  test.for(LIMITS)("takes $name up to the limit, and past it names the limit", async ({ base, make, sizes, names }) => {
    const client = await Client.open(url);
    await client.do("create_artifact", create(base ?? {}, "base"));
    const send = (size: number) => client.request("commands", { method: "POST", body: make(size) });
    for (const size of [sizes[0] + 1, sizes[1]]) {
      const refusal = await send(size);
      expect([413, 422]).toContain(refusal.status);
      expect(JSON.stringify(refusal.body).slice(0, 2000)).toContain(`${names}`);
      expect(JSON.stringify(refusal.body).length).toBeLessThan(2000);
    }
    expect(await send(sizes[0])).toMatchObject({ status: 200, body: { outcome: { seq: 2 } } });
    expect((await follow(client)).frames).toHaveLength(4);
  });

  test("stops reading a body that has no length and would be a gigabyte", async () => {
    const client = await Client.open(url);
    let left = 1024;
    const pull = (stream) => (left-- <= 0 ? stream.close() : stream.enqueue(Buffer.alloc(MIB, " ")));
    const init = { method: "POST", body: new ReadableStream({ pull }), duplex: "half" };
    const answer = await client.request("commands", init).then(
      ({ status }) => status,
      () => "hung up",
    );
    left = 0;
    expect([413, "hung up"]).toContain(answer);
    expect(await client.send(note())).toMatchObject({ ok: true });
  });

  test("takes presence and a thread filter up to their limits, and past them names the limit", async () => {
    const client = await Client.open(url);
    const watcher = await follow(client, { presence: true, threads: upTo(1000).map(String) });
    const shower = await follow(client, { presence: true });
    for (const size of [4094, 4095, 3 * MIB]) shower.put({ type: "presence", data: "x".repeat(size) });
    for (const _ of upTo(2)) expect((await shower.until("error")).at(-1).message).toContain("4096");
    expect((await watcher.until("peer_presence")).at(-1).data).toHaveLength(4094);
    for (const [count, code, limit] of [
      [1001, 4400, 1000],
      [200_000, 1009, 64 << 10],
    ]) {
      const refused = await client.socket({ threads: upTo(count).map(String) });
      expect(await refused.closed).toMatchObject({ code, reason: expect.stringContaining(`${limit}`) });
    }
  });

  test("takes a focus and an MCP client's subscriptions up to their limits, and past them names the limit", async () => {
    const client = await Client.open(url);
    const socket = await follow(client);
    for (const id of upTo(1001)) socket.command(create({}, `${id}`));
    await socket.until((frame) => frame.seq === 1001);
    await client.do("create_thread", { thread_id: "t" });
    const focus = (count: number) =>
      client.send({ type: "set_focus", thread_id: "t", artifact_ids: upTo(count).map(String) });
    for (const count of [1001, 200_000]) expect((await focus(count)).rejection.message).toContain("1000");
    expect(await focus(1000)).toMatchObject({ ok: true });

    const uris = (count: number) => upTo(count).map((id) => `artifactr://acme/${client.workspace}/artifacts/${id}`);
    for (const count of [1001, 20_000])
      expect((await listen(client, uris(count))).body.error.message).toContain("1000");
    expect((await listen(client, uris(1000))).body.method).toBe("notifications/subscriptions/acknowledged");
    const [session, errors] = [await openSession(client), []];
    for (const uri of uris(1001))
      errors.push((await rpc(client, "resources/subscribe", { uri }, session)).body.error?.message);
    expect(errors).toEqual([...Array(1000).fill(undefined), expect.stringContaining("1000")]);
  });

  test("closes a participant's oldest MCP sessions past the limit", async () => {
    const client = await Client.open(url, "sessions");
    await client.do("create_artifact", create({}, "a"));
    const uri = `artifactr://acme/${client.workspace}/artifacts/a`;
    const [sessions, statuses] = [[], []];
    for (const _ of upTo(200)) sessions.push(await openSession(client));
    for (const session of sessions) statuses.push((await rpc(client, "resources/subscribe", { uri }, session)).status);
    expect(statuses).toEqual(upTo(200).map((number) => (number > 200 - 64 ? 200 : 404)));
  });

  test("keeps a reader who is less than an outbox behind, and sends one who is further back to resume", async () => {
    const client = await Client.open(url);
    const reader = await follow(client);
    const writeWhilePaused = async (mebibytes: number) => {
      reader.raw.pause();
      for (const _ of upTo(mebibytes)) await client.do("record_event", note("x".repeat(MIB)));
      reader.raw.resume();
    };
    await writeWhilePaused(15);
    await reader.until((frame) => frame.seq === 15);
    await writeWhilePaused(60);
    expect((await reader.closed).code).toBe(4429);
    const resumed = await follow(client, { resume_after_seq: reader.frames.at(-1).seq });
    expect(ofType([...reader.frames, ...resumed.frames], "event").map(({ seq }) => seq)).toEqual(upTo(75));
  });
});

test("a participant over the rate gets 429, or a slower socket, and others get on", async ({ rig }) => {
  const [, client] = await cappedNode(rig, "[limits]\ncommands_per_second = 10");
  const replies = await Promise.all(upTo(200).map((number) => post(client, note(), `rest-${number}`)));
  const refused = replies.filter(({ status }) => status !== 200);
  expect(replies.length - refused.length).toBeGreaterThanOrEqual(10);
  expect(new Set(refused.map(({ status, headers }) => `${status} ${headers.get("retry-after")}`))).toEqual(
    new Set(["429 1"]),
  );
  const other = await (await client.as("bob")).do("record_event", note());
  expect(other.seq).toBe(replies.length - refused.length + 1);

  const [socket, started] = [await follow(client, { from_head: true }), Date.now()];
  for (const number of upTo(25)) socket.command(note(), `socket-${number}`);
  await socket.until((frame) => frame.ok && frame.command_id === "socket-25");
  expect(Date.now() - started).toBeGreaterThan(1000);
  expect(ofType(socket.frames, "event")).toHaveLength(25);
});

test("runs past a tenant's limit wait their turn, and another tenant's do not", async ({ rig }) => {
  const [model, gate] = [await rig.model(), new Gate()];
  const [, client] = await cappedNode(rig, `${model.config()}[limits]\nruns_per_tenant = 4`);
  model.otherwise = ({ last }) => (last.includes("Hold") ? [gate, "Done."] : "Done.");
  for (const number of upTo(60)) await startRun(client, `t${number}`, "Hold");
  await eventually(() => model.requests.length >= 4, "four runs");
  const other = await client.as("alice", { tenant: "other" });
  await startRun(other, "t", "Go");
  await other.logAfter("run_ended");
  expect(model.requests).toHaveLength(5);
  gate.open();
  await client.logAfter("run_ended", 60);
  expect(model.requests).toHaveLength(61);
});

test("a thousand messages may wait for a turn in one thread, and more are refused", async ({ rig }) => {
  const model = await rig.model();
  const [, client] = await cappedNode(rig, model.config());
  model.script([new Gate()]);
  await startRun(client, "t", "Hold");
  const socket = await follow(await client.as("bob"));
  for (const number of upTo(1200)) socket.command({ type: "post_message", thread_id: "t", content: "Hi" }, `${number}`);
  const results = ofType(await socket.until((frame) => frame.command_id === "1200"), "command_result");
  expect(results.map(({ ok }) => ok)).toEqual(upTo(1200).map((number) => number <= 1000));
  expect(results[1000].rejection.message).toContain("1000");
});

test("a socket watches the latest 256 runs that it has named", async ({ rig }) => {
  const [model, gate] = [await rig.model(), new Gate()];
  const [, client] = await cappedNode(rig, model.config());
  model.otherwise = ({ last }) =>
    last.includes("Ask") ? [call("ask_user", { question: "Now?" }, "q")] : ["Yes.", gate];
  const runs = await Promise.all(upTo(257).map((number) => startRun(client, `t${number}`, "Ask")));
  await client.logAfter("run_paused", 257);
  const socket = await follow(client, { threads: [] });
  for (const run_id of [...runs, runs.at(-1)]) socket.command({ type: "watch_run", run_id });
  socket.command(note(), "last");
  await socket.until((frame) => frame.command_id === "last" && frame.ok);
  await client.do("answer_deferred", { run_id: runs[0], tool_call_id: "q", answer: "Go" });
  await gate.reached;
  await client.do("answer_deferred", { run_id: runs[1], tool_call_id: "q", answer: "Go" });
  expect((await socket.until("live")).at(-1).run_id).toBe(runs[1]);
});

test("a tenant's commands are answered while another's flood of large ones still waits", async ({ rig }) => {
  const [server, flooder] = await cappedNode(rig);
  // One tenant in 1,024 has the flooder's share, so the quicker of two counts.
  const others = await Promise.all(["one", "two"].map((tenant) => Client.open(server.url, "bob", { tenant })));
  const values = zeros(100_000);
  let answered = 0;
  const send = () =>
    flooder.request("commands", { method: "POST", body: withRaw(note("RAW"), values) }).then(() => ++answered);
  const flood = upTo(60).map(send);
  await Promise.race(flood);
  const writes = others.map(async (other) => {
    for (const size of [10, 100_000, 100_000]) await other.do("record_event", note("x".repeat(size)));
  });
  await Promise.race(writes);
  expect(answered).toBeLessThan(flood.length / 2);
  await Promise.all([...flood, ...writes]);
  expect((await flooder.get("snapshot")).head_seq).toBe(flood.length);
});

test("idle workspaces past the cache's size are dropped from memory, and load again", async ({ rig }) => {
  const [server, first] = await cappedNode(rig, `[limits]\ncache_bytes = ${MIB}`);
  const clients = [first, ...(await Promise.all(upTo(29).map(() => Client.open(server.url))))];
  for (const client of clients) await client.send(createDoc("doc", "x".repeat(200_000)), "create");
  await eventually(async () => (await metricsOf(server)).artifactr_cached_workspaces <= 5, "the cache to shrink");
  expect(await first.send(note(), "create")).toMatchObject({ outcome: { artifact_id: "doc", seq: 1 } });
});

test("many bodies at once, each of the shape that costs most to parse, stay within the cap", async ({ rig }) => {
  const [, client] = await cappedNode(rig);
  const costly = (count: number) => withRaw({ ...create({ a: "RAW" }), kind: "unknown" }, zeros(count));
  for (const [count, answer] of [
    [2 * MIB - 200, `${MAX_VALUES}`],
    [MAX_VALUES - 100, "not_found|rate_limited|unavailable"],
  ] as const) {
    const send = () => client.request("commands", { method: "POST", body: costly(count) });
    for (const reply of await Promise.all(upTo(16).map(send)))
      expect(JSON.stringify(reply.body)).toMatch(RegExp(answer));
  }
  expect(await client.send(note())).toMatchObject({ ok: true });
});
