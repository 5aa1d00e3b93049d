import { once } from "node:events";
import { describe, expect, test } from "vitest";
import WebSocket from "ws";
import { Client, eventually, type Json, Socket } from "../../support/client.ts";
import { token } from "../../support/server.ts";
import { createDoc, serve, shortLived } from "./support.ts";

const server = await serve();
const HELLO = { type: "hello", protocol: "artifactr.v1" };

/** A socket as a browser opens it, with no `Authorization` header. */
async function inBrowser(client: Client, hello: Json, base = client.base): Promise<Socket> {
  const socket = await Socket.open(base);
  socket.put({ ...HELLO, ...hello });
  return socket;
}

const seqs = (frames: Json[]) => frames.filter((frame) => frame.type === "event").map((frame) => frame.seq);

// The tests that wait on the server's clocks come first, so that the others run meanwhile.
describe.concurrent("a socket", () => {
  test("is dropped once it stops answering pings, while one that answers stays", { timeout: 150_000 }, async () => {
    const alice = await Client.open(server.url);
    const living = await alice.socket({ presence: true });
    const url = `${alice.base.replace("http", "ws")}/stream`;
    const dead = new WebSocket(url, "artifactr.v1", { headers: alice.headers, autoPong: false });
    let pings = 0;
    dead.on("ping", () => pings++);
    await once(dead, "open");
    dead.send(JSON.stringify({ ...HELLO, presence: true }));
    dead.send(JSON.stringify({ type: "presence", data: "here" }));

    await once(dead, "close");
    expect(pings).toBeGreaterThan(0);
    await living.until("peer_left");
    living.put({ type: "ping" });
    expect((await living.until("pong")).at(-1)).toEqual({ type: "pong" });
  });

  test("that sends no hello is closed with 4408", async () => {
    const socket = await Socket.open((await Client.open(server.url)).base);
    expect((await socket.closed).code).toBe(4408);
  });

  test("is closed with 4401 when its token expires, and resumes with a new one", async () => {
    const alice = await Client.open(server.url);
    await createDoc(alice, "a", "");
    const claims = shortLived();
    const socket = await inBrowser(alice, { token: await token("alice", claims) });
    const [, event] = await socket.until("replay_complete");

    expect(await socket.closed).toEqual({ code: 4401, reason: expect.stringContaining("expired") });
    expect(Date.now()).toBeGreaterThanOrEqual(claims.exp * 1000 - 1);
    await createDoc(alice, "b", "");
    const again = await inBrowser(alice, { token: alice.token, resume_after_seq: 1, resume_after_id: event.id });
    expect(seqs(await again.until("replay_complete"))).toEqual([2]);
  });

  test("signs in with the hello's token, and is told who it is as /v1/me tells it", async () => {
    const reader = await Client.open(server.url, "rita", { name: "Rita", access: "read" });
    const [welcome] = await (await inBrowser(reader, { token: reader.token })).until("welcome");
    const me = { tenant: "acme", actor: { kind: "user", id: "rita", name: "Rita" }, access: "read" };
    expect(welcome).toMatchObject({ ...me, workspace_id: reader.workspace, head_seq: 0, head_event_id: null });
    expect(await (await fetch(`${server.url}/v1/me`, { headers: reader.headers })).json()).toEqual(me);
  });

  test("goes by the header when the hello has a token too", async () => {
    const alice = await Client.open(server.url);
    const [welcome] = await (await alice.socket({ token: await token("bob") })).until("welcome");
    expect(welcome.actor.id).toBe("alice");
  });

  test("cannot sign in by its URL", async () => {
    const alice = await Client.open(server.url);
    // `Socket.open` appends the route, which the last parameter takes up.
    const socket = await inBrowser(
      alice,
      {},
      `${alice.base}/stream?token=${alice.token}&access_token=${alice.token}&_=`,
    );
    expect((await socket.closed).code).toBe(4401);
  });

  test.for([
    ["no token", 4401, "token", async () => ({ token: null })],
    ["a token that is none", 4401, "not known", async () => ({ token: "nonsense" })],
    ["an expired token", 4401, "expired", async () => ({ token: await token("alice", { exp: 1 }) })],
    ["another workspace's token", 4403, "does not open", async () => ({ token: await token("a", { workspaces: [] }) })],
    ["another protocol", 4400, "artifactr.v1", async () => ({ protocol: "artifactr.v2" })],
    ["two starting points", 4400, "from_head", async () => ({ from_head: true, resume_after_seq: 1 })],
    ["a position that is no number", 4400, "resume_after_seq", async () => ({ resume_after_seq: "one" })],
    ["a filter that is no list", 4400, "threads", async () => ({ threads: "t" })],
    ["too many threads", 4400, "1000", async () => ({ threads: Array.from({ length: 1001 }, (_, n) => `t${n}`) })],
  ] as const)("whose hello has %s is closed with %i and the reason", async ([, code, reason, hello]) => {
    const alice = await Client.open(server.url);
    const socket = await inBrowser(alice, { token: alice.token, ...(await hello()) });
    expect(await socket.closed).toEqual({ code, reason: expect.stringContaining(reason) });
    expect(socket.frames).toEqual([]);
  });

  test.for([
    ["an event of this log", (log: Json[]) => [2, log[1].id], false, [3]],
    ["the head", (log: Json[]) => [3, log[2].id], false, []],
    ["a position with no id", () => [2, null], false, [3]],
    ["another log's event", () => [2, "evt_other"], true, [1, 2, 3]],
    ["another log's head", () => [3, "evt_other"], true, [1, 2, 3]],
    ["an event at the wrong position", (log: Json[]) => [2, log[0].id], true, [1, 2, 3]],
    ["a position past the head", (log: Json[]) => [4, log[2].id], true, [1, 2, 3]],
  ] as const)("that resumes after %s gets what it lacks", async ([, position, reset, expected]) => {
    const alice = await Client.open(server.url);
    for (const id of ["a", "b", "c"]) await createDoc(alice, id, "");
    const log = await alice.get("events");
    const [resume_after_seq, resume_after_id] = position(log);
    const frames = await (await alice.socket({ resume_after_seq, resume_after_id })).until("replay_complete");
    expect(frames[0]).toMatchObject({ type: "welcome", reset, head_seq: 3, head_event_id: log[2].id });
    expect(seqs(frames)).toEqual(expected);
    expect(frames.at(-1).up_to_seq).toBe(3);
  });

  test("finds its command's id on the event, and generated ids in the result", async () => {
    const socket = await (await Client.open(server.url)).socket();
    socket.command({ type: "create_thread" }, "open");
    const [created, opened] = (await socket.until("command_result")).slice(-2);
    const { thread_id } = opened.outcome;
    expect(thread_id).toMatch(/^thr_/);
    expect(created).toMatchObject({ command_id: "open", event: { type: "thread_created", thread_id } });

    socket.command({ type: "post_message", thread_id, content: "Hello" }, "say");
    const [posted, said] = await socket.until("command_result");
    expect(said.outcome.message_id).toMatch(/^msg_/);
    expect(posted).toMatchObject({ command_id: "say", event: { message_id: said.outcome.message_id } });
  });

  const malformed = (command: Json) => JSON.stringify({ type: "command", command_id: "bad", command });
  test.for([
    ["an unknown command", malformed({ type: "fly" }), "bad", "fly"],
    ["an unknown field", malformed({ type: "create_thread", titel: "" }), "bad", "titel"],
    ["a missing field", malformed({ type: "rename_thread", thread_id: "t" }), "bad", "title"],
    ["a field of the wrong type", malformed({ type: "create_thread", title: 7 }), "bad", "command.title"],
    ["half an emoji", malformed({ type: "create_thread", title: "Go \ud83d" }), "bad", "emoji"],
    ["no command id", '{"type":"command","command":{"type":"create_thread"}}', null, "command_id"],
    ["no JSON", "{", null, "JSON"],
    ["an unknown type", '{"type":"wave"}', null, "wave"],
    ["a second hello", JSON.stringify(HELLO), null, "hello"],
  ] as const)("gets one error for a frame with %s, and goes on", async ([, text, command_id, cause]) => {
    const socket = await (await Client.open(server.url)).socket();
    await socket.until("replay_complete");
    socket.raw.send(text);
    socket.command({ type: "create_thread" }, "good");
    await eventually(() => socket.frames.at(-1).type === "command_result", "the next result");
    expect(socket.frames.slice(2)).toMatchObject([
      { type: "error", command_id, message: expect.stringContaining(cause) },
      { type: "event", seq: 1 },
      { command_id: "good", ok: true },
    ]);
  });
});
