import { EventSource } from "eventsource";
import { afterAll, expect, test } from "vitest";
import { Client, eventually, type Json } from "../../support/client.ts";
import { Gate } from "../../support/model.ts";
import { TcpProxy } from "../../support/proxy.ts";
import { token } from "../../support/server.ts";
import { eventsOf, serverWithModel, streamed } from "./support.ts";

const app = serverWithModel();
const sources: EventSource[] = [];
afterAll(() => {
  for (const source of sources) source.close();
});

/** A standard client. `cursors` has the `Last-Event-ID` of each of its requests. */
function listen(client: Client, query = "", headers: Record<string, string> = {}, bearer = () => client.headers) {
  const [frames, cursors, refusals]: Json[][] = [[], [], []];
  const source = new EventSource(`${client.base}/sse?${query}`, {
    fetch(url, init) {
      cursors.push(init.headers["Last-Event-ID"]);
      return fetch(url, { ...init, headers: { ...headers, ...init.headers, ...bearer() } });
    },
  });
  source.onmessage = ({ data }) => frames.push(JSON.parse(data));
  source.onerror = ({ code }) => code && refusals.push(code);
  sources.push(source);
  const until = (type: string, count = 1) =>
    eventually(() => frames.filter((frame) => [frame.type, frame.event?.type].includes(type)).length >= count, type);
  return { frames, cursors, refusals, until };
}

const seqs = (frames: Json[]) => frames.filter((frame) => frame.type === "event").map((frame) => frame.seq);

/** A workspace whose log has two threads, a notice in each, and a document. */
async function seeded() {
  const alice = await Client.open(app.server.url);
  for (const thread_id of ["t", "u"]) await alice.do("create_thread", { thread_id });
  for (const thread_id of ["t", "u"]) await alice.do("post_message", { thread_id, kind: "notice", content: "a\r\nb" });
  await alice.do("create_artifact", { kind: "doc", data: { text: "data: 1\n\nid: 9\n\u2028" } });
  return { alice, log: await alice.get("events") };
}

test("it has the same frames as a WebSocket, a run's output included", async () => {
  const { alice } = await seeded();
  const [sse, socket] = [listen(alice), await alice.socket()];
  await Promise.all([sse.until("replay_complete"), socket.until("replay_complete")]);
  expect(sse.frames).toEqual(socket.frames);

  const gate = new Gate();
  app.model.script([["Half ", gate, "and half."]]);
  await alice.do("post_message", { thread_id: "t", content: "Hello" });
  await sse.until("text_delta");
  gate.open();
  await Promise.all([sse.until("run_ended"), socket.until("run_ended")]);
  const stored = (frames: Json[]) => frames.filter((frame) => frame.type !== "live");
  expect(stored(sse.frames)).toEqual(stored(socket.frames));
  expect([streamed(sse.frames), streamed(socket.frames)]).toEqual(["Half and half.", "Half and half."]);
});

test.each([
  ["after_seq=3", [4, 5]],
  ["from_head=true", []],
  ["thread_id=u", [2, 4, 5]],
  ["thread_id=u&thread_id=t&after_seq=1", [2, 3, 4, 5]],
])("?%s replays %j", async (query, expected) => {
  const sse = listen((await seeded()).alice, query);
  await sse.until("replay_complete");
  expect(seqs(sse.frames)).toEqual(expected);
  expect(sse.frames.at(-1)).toEqual({ type: "replay_complete", up_to_seq: 5 });
});

test.each([
  ["an event of the log goes before the query", (log: Json[]) => `3:${log[2].id}`, false, [4, 5]],
  ["another event than the log has there resets", (log: Json[]) => `3:${log[3].id}`, true, [1, 2, 3, 4, 5]],
  ["a position past the head resets", (log: Json[]) => `6:${log[4].id}`, true, [1, 2, 3, 4, 5]],
])("as Last-Event-ID, %s", async (_, cursor, reset, expected) => {
  const { alice, log } = await seeded();
  const sse = listen(alice, "from_head=true", { "Last-Event-ID": cursor(log) });
  await sse.until("replay_complete");
  expect(sse.frames[0]).toMatchObject({ type: "welcome", reset });
  expect(seqs(sse.frames)).toEqual(expected);
});

test.each([
  ["", { "last-event-id": "3" }, 422, "Last-Event-ID"],
  ["from_head=true&after_seq=2", {}, 422, "from_head"],
  ["after_seq=-1", {}, 422, "after_seq"],
  ["", { authorization: "Bearer wrong" }, 401, "token"],
])("?%s with %j is refused with %i, naming %s", async (query, headers, status, named) => {
  const refusal = await (await Client.open(app.server.url)).request(`sse?${query}`, { headers });
  expect(refusal.status).toBe(status);
  expect(JSON.stringify(refusal.body.detail)).toContain(named);
});

// These wait for the client's own delay before it reconnects, or for the server's clock.
test.concurrent("a drop in mid-reply resumes from the last stored event, not from the live frames after it", async () => {
  const { alice } = await seeded();
  const [proxy, gate] = [await TcpProxy.start(app.server.url), new Gate()];
  const sse = listen(alice.at(proxy.url));
  app.model.script([["Half ", gate, "and half."]]);
  await alice.do("post_message", { thread_id: "t", content: "Hello" });
  await sse.until("text_delta");
  proxy.cut();
  await alice.do("create_artifact", { kind: "doc", data: {} });
  await sse.until("text_delta", 2);
  gate.open();
  await sse.until("run_ended");
  await proxy.close();

  const log: Json[] = await alice.get("events");
  const started = log.find((envelope) => envelope.event.type === "run_started");
  expect(sse.cursors).toEqual([undefined, `${started.seq}:${started.id}`]);
  expect(seqs(sse.frames)).toEqual(log.map((envelope) => envelope.seq));
  expect(eventsOf(sse.frames, "text_delta").map(({ offset }) => offset)).toEqual([0, 0, 5]);
});

test.concurrent("a client that started from the head misses nothing if it drops before any event", async () => {
  const { alice } = await seeded();
  const proxy = await TcpProxy.start(app.server.url);
  const sse = listen(alice.at(proxy.url), "from_head=true");
  await sse.until("replay_complete");
  proxy.cut();
  await alice.do("create_artifact", { kind: "doc", data: {} });
  await sse.until("replay_complete", 2);
  await proxy.close();
  expect(seqs(sse.frames)).toEqual([6]);
});

test.concurrent("an idle stream sends comments, and tells proxies not to hold them back", async () => {
  const alice = await Client.open(app.server.url);
  const { headers, body } = await fetch(`${alice.base}/sse`, { headers: alice.headers });
  expect(headers.get("cache-control")).toContain("no-transform");
  expect(headers.get("x-accel-buffering")).toBe("no");
  let text = "";
  for await (const bytes of body ?? []) {
    text += Buffer.from(bytes);
    if (/^:/m.test(text)) break;
  }
  expect(text).toMatch(/"replay_complete".*\n\n: keep-alive\n\n$/);
});

test.concurrent("a token's expiry ends the stream, which goes on only with a fresh one", async () => {
  const { alice } = await seeded();
  const brief = { authorization: `Bearer ${await token("alice", { exp: Math.ceil(Date.now() / 1000) + 6 })}` };
  const tokens = [brief];
  const stale = listen(alice, "", {}, () => brief);
  const renewed = listen(alice, "", {}, () => tokens.pop() ?? alice.headers);
  await Promise.all([stale.until("error"), renewed.until("error")]);
  await alice.do("create_artifact", { kind: "doc", data: {} });
  await renewed.until("artifact_created", 2);
  expect(seqs(renewed.frames)).toEqual([1, 2, 3, 4, 5, 6]);
  expect(await eventually(() => stale.refusals[0], "the refusal")).toBe(401);
  expect(stale.frames.at(-1)).toMatchObject({ type: "error", message: "the token has expired" });
});
