import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { Client, eventually } from "../support/client.ts";
import { createDoc, editDoc, follow, note, ofType, post, Rig, upTo } from "./rig.ts";

const rig = new Rig();
let atA: Client;
let atB: Client;

beforeAll(async () => {
  ({ atA, atB } = await rig.pair());
});
beforeEach(async () => {
  atA = await Client.open(atA.url);
  atB = atA.at(atB.url);
});
afterAll(() => rig.end());

const either = (number: number) => (number % 2 ? atA : atB);

test("commands at two nodes at once make one log with no gap, which viewers at both get in order", async () => {
  const viewers = await Promise.all([follow(atA), follow(atB)]);
  const results = await Promise.all(upTo(200).map((number) => either(number).send(note(number))));
  const log = await atA.get("events");
  expect(log.map((envelope) => envelope.seq)).toEqual(upTo(200));
  expect(results.map((result) => log[result.outcome.seq - 1].event.data)).toEqual(upTo(200));
  expect(await atB.get("events")).toEqual(log);
  for (const viewer of viewers) expect(await viewer.until((frame) => frame.seq === 200)).toMatchObject(log);
});

test("copies of one command at two nodes at once get one result and have one effect", async () => {
  for (const round of upTo(5)) {
    const results = await Promise.all(upTo(20).map((number) => either(number).send(note(), `same-${round}`)));
    expect(results).toEqual(Array(20).fill({ ...results[0], ok: true }));
  }
  expect(await atA.get("events")).toHaveLength(5);
});

test("a rejection at one node is the answer at the other, even once the command would apply", async () => {
  const refused = await atA.send(editDoc("doc", 1, "one", "two"), "early");
  expect(refused.rejection.type).toBe("not_found");
  await atB.send(createDoc("doc", "one"));
  expect(await atB.send(editDoc("doc", 1, "one", "two"), "early")).toEqual(refused);
});

test("of two edits on one base at two nodes, exactly one applies", async () => {
  await atA.send(createDoc("doc", "[end]"));
  for (const version of upTo(20)) {
    const results = await Promise.all([atA, atB].map((at) => at.send(editDoc("doc", version, "[end]", ". [end]"))));
    expect(results.map((result) => result.rejection?.type).sort()).toEqual(["version_conflict", undefined]);
  }
});

test("a node whose cache is behind neither refuses a right command nor takes a wrong one", async () => {
  await atA.send(createDoc("doc", "1"));
  for (const version of upTo(10)) {
    expect(await either(version + 1).send(editDoc("doc", version, `${version}`, `${version + 1}`))).toMatchObject({
      ok: true,
    });
  }
  await atB.get("artifacts/doc");
  await atA.do("archive_artifact", { artifact_id: "doc", base_version: 11 });
  expect(await atB.send(editDoc("doc", 11, "11", "late"))).toMatchObject({ ok: false });
});

test("a command that a stale cache takes for no change is carried out", async () => {
  await atB.do("create_thread", { thread_id: "t" });
  await atA.do("set_thread_mode", { thread_id: "t", mode: "suggest" });
  expect(await atB.do("set_thread_mode", { thread_id: "t", mode: "edit" })).toMatchObject({ seq: 3 });
});

test.for([
  ["artifacts/doc", (body) => body.version],
  ["artifacts", (body) => body[0].version],
  ["artifacts/doc/revisions", (body) => body.length],
  ["snapshot", (body) => body.head_seq],
  ["events?last=1", (body) => body[0].seq],
])("GET %s at one node shows a write that the other has just acknowledged", async ([path, versionIn]) => {
  expect(await atB.get("artifacts")).toEqual([]);
  for (const version of upTo(15)) {
    await atA.send(version === 1 ? createDoc("doc", "[end]") : editDoc("doc", version - 1, "[end]", ". [end]"));
    expect(versionIn(await atB.get(path))).toBe(version);
  }
});

test("a client that moves to another node straight after a write is not reset", async () => {
  for (const seq of upTo(10)) {
    await atA.send(note());
    const [{ id }] = await atA.get("events?last=1");
    const socket = await follow(atB, { resume_after_seq: seq, resume_after_id: id });
    expect(socket.frames[0]).toMatchObject({ reset: false, head_seq: seq });
    socket.close();
  }
});

test("a node that missed checkpoints answers retries and reads from before them", async () => {
  await atB.send(createDoc("doc", "[end]"));
  const socket = await follow(atA);
  for (const version of upTo(1300)) socket.command(editDoc("doc", version, "[end]", "x[end]"), `edit-${version}`);
  await socket.until((frame) => frame.type === "command_result" && frame.command_id === "edit-1300");
  expect(await atB.send(note(), "edit-7")).toMatchObject({ outcome: { version: 8 } });
  expect((await atB.get("artifacts/doc/revisions/600")).data.text).toBe(`${"x".repeat(599)}[end]`);
  expect(await atB.get("snapshot")).toEqual(await atA.get("snapshot"));
});

test.for(["a", "b"])("while node %s floods a workspace, commands at the other go through", async (busy) => {
  const [flooder, other] = busy === "a" ? [atA, atB] : [atB, atA];
  const socket = await follow(await flooder.as("flooder"), { from_head: true });
  let sent = 0;
  const send = () => ++sent < 50_000 && socket.command(note());
  socket.raw.on("message", (frame) => String(frame).includes('"command_result"') && send());
  upTo(64).forEach(send);
  await eventually(() => sent > 200, "the flood");
  const before = sent;
  for (const number of upTo(30)) expect((await post(other, note(), `other-${number}`)).status).toBe(200);
  expect(sent).toBeGreaterThan(before);
  expect(sent).toBeLessThan(50_000);
  expect(socket.raw.readyState).toBe(socket.raw.OPEN);
  expect(ofType(socket.frames, "command_result").filter((result) => !result.ok)).toEqual([]);
  socket.close();
});

test("chains of edits pipelined at two nodes each apply in order", async () => {
  const chain = async (client: Client, id: string) => {
    const socket = await follow(client);
    socket.command(createDoc(id, "[end]"));
    for (const version of upTo(400)) socket.command(editDoc(id, version, "[end]", "x[end]"), `${id}-${version}`);
    await socket.until((frame) => frame.type === "command_result" && frame.command_id === `${id}-400`);
  };
  await Promise.all([chain(atA, "left"), chain(atB, "right")]);
  expect(await atA.get("artifacts")).toMatchObject([{ version: 401 }, { version: 401 }]);
});
