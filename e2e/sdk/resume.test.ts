/** The SDK through a link that breaks. */

import { describe, expect, onTestFinished, test, vi } from "vitest";
import { eventually } from "../support/client.ts";
import { Server, token } from "../support/server.ts";
import { append, failureOf, online, open, reach, storedText, useServer } from "./rig.ts";

const rig = useServer();

const viewOf = (ws) => ({ artifacts: ws.artifacts(), thread: ws.thread("t"), proposals: ws.proposals() });

describe.each(["websocket", "sse"])("over %s", (transport) => {
  test("a drop at any of the server's writes leaves the same view as an unbroken client's", async () => {
    const check = async (cutAt: number) => {
      const [alice, proxy] = [await rig.workspace({ doc: "" }), await rig.proxy()];
      const unbroken = await online(await alice.as("bob"));
      let writes = 0;
      proxy.inspect = (_, from, link) => from === "server" && ++writes === cutAt && link.cut();
      const ws = open(alice.at(proxy.url), { transport });
      const texts = new Set();
      ws.subscribe(() => texts.add(ws.artifact("doc")?.data.text ?? ""));

      await ws.createThread({ id: "t" });
      for (const letter of "ab") await Promise.all([append(ws, "doc", letter), ws.post("t", letter)]);
      await eventually(() => unbroken.thread("t")?.messages.length === 2, "the unbroken client");
      await eventually(() => ws.thread("t").messages.length === 2, "the thread's history");
      expect(viewOf(ws)).toEqual(viewOf(unbroken));
      expect([...texts]).toEqual(["", "a", "ab"]);
      await ws.close();
      return writes >= cutAt;
    };
    let cutAt = 1;
    while (await check(cutAt)) cutAt += 1;
    expect(cutAt).toBeGreaterThan(4);
  });

  test("a token that expires is replaced, and the client resumes", async () => {
    const alice = await rig.workspace({ doc: "" });
    let [asked, seconds] = [0, 3];
    const fresh = () => {
      asked += 1;
      return token("alice", { exp: Math.ceil(Date.now() / 1000) + seconds });
    };
    const ws = await online(alice, { transport, token: fresh });
    const before = asked;
    seconds = 3600;
    await eventually(() => asked > before, "a fresh token");
    await append(ws, "doc", "after");
    expect(await storedText(alice, "doc")).toBe("after");
  });

  test("work is not sent when the token becomes another user's", async () => {
    const [alice, proxy] = [await rig.workspace({ doc: "" }), await rig.proxy()];
    let current = alice.token;
    const ws = await online(alice.at(proxy.url), { transport, token: () => current });
    current = await token("mallory");
    await append(ws, "doc", "a");
    expect((await alice.get("artifacts/doc")).updated_by.id).toBe("alice");

    proxy.cut();
    await reach(ws, "stopped");
    const edit = append(ws, "doc", "b");
    expect(ws.status.error.code).toBe("user_changed");
    expect(await storedText(alice, "doc")).toBe("a");

    current = alice.token;
    ws.connect();
    await edit;
    expect(await alice.get("artifacts/doc")).toMatchObject({ data: { text: "ab" }, updated_by: { id: "alice" } });
  });
});

test("two drops with no event between them resume from the same place, past gaps under a thread filter", async () => {
  const [alice, proxy] = [await rig.workspace(), await rig.proxy()];
  const post = (thread_id, content) => alice.do("post_message", { thread_id, content });
  for (const thread_id of ["t", "other"]) await alice.do("create_thread", { thread_id });
  const ws = await online(alice.at(proxy.url), { threads: ["t"], transport: "sse" });
  await post("other", "x");
  const { seq } = await post("t", "one");
  await eventually(() => ws.thread("t").messages.length === 1, "the first message");

  const requests = [];
  proxy.inspect = (bytes) =>
    requests.push(...(/GET \S+\/(snapshot|sse\?after_seq=\d+)/.exec(`${bytes}`)?.slice(1) ?? []));
  for (const count of [1, 2]) {
    proxy.cut();
    await eventually(() => requests.length >= count && ws.status.state === "online", "the resume");
  }
  expect(new Set(requests)).toEqual(new Set([`sse?after_seq=${seq}`]));

  await post("other", "y");
  await post("t", "two");
  await eventually(() => ws.thread("t").messages.length === 2, "the second message");
  expect(ws.threads().map(({ id }) => id)).toEqual(["t"]);
});

test("a link that drops packets in silence is noticed, and replaced without waiting for it to close", async () => {
  const [alice, proxy] = [await rig.workspace({ doc: "" }), await rig.proxy()];
  const ws = await online(alice.at(proxy.url));
  proxy.mute(["server"]);
  const edit = append(ws, "doc", "once");
  // This asks for a sign of life now, in place of after the idle time.
  ws.connect();
  await edit;
  expect(await alice.get("artifacts/doc")).toMatchObject({ version: 2, data: { text: "once" } });
});

test("the wait between attempts grows, has jitter, and starts over once caught up", async () => {
  const [alice, proxy] = [await rig.workspace(), await rig.proxy()];
  const ws = await online(alice.at(proxy.url), { transport: "websocket" });
  const waits = [];
  ws.subscribe(() => ws.status.retry_at && waits.push(ws.status.retry_at - Date.now()));
  proxy.refuse();
  await eventually(() => ws.status.retry_at && ws.connect() === undefined && waits.length >= 12, "twelve attempts");
  expect(Math.max(...waits.slice(0, 2))).toBeLessThanOrEqual(500);
  const longest = waits.slice(7);
  expect(Math.min(...longest)).toBeGreaterThan(2000);
  expect(Math.max(...longest) - Math.min(...longest)).toBeGreaterThan(100);

  proxy.heal();
  ws.connect();
  await reach(ws, "online");
  waits.length = 0;
  proxy.cut();
  await eventually(() => waits.length, "another failure");
  expect(waits[0]).toBeLessThanOrEqual(250);
});

test("another log at the same address replaces the view, and a thread's history is loaded again", async () => {
  const [alice, proxy] = [await rig.workspace({ old: "old" }), await rig.proxy()];
  const other = await Server.start();
  try {
    for (const [client, content] of [
      [alice, "before"],
      [alice.at(other.url), "after"],
    ]) {
      await client.do("create_thread", { thread_id: "t" });
      await client.do("post_message", { thread_id: "t", content });
    }
    const ws = await online(alice.at(proxy.url));
    await eventually(() => ws.thread("t").messages[0]?.content === "before", "the first history");
    proxy.target = other.url;
    proxy.cut();
    await eventually(() => ws.thread("t").messages[0]?.content === "after", "the second history");
    expect([ws.artifacts(), ws.thread("t").messages.length]).toEqual([[], 1]);
  } finally {
    await other.dispose();
  }
});

describe("a page of history", () => {
  async function withHistory(count: number, content: string) {
    const [alice, proxy] = [await rig.workspace(), await rig.proxy()];
    const writer = await online(alice);
    await Promise.all([
      writer.createThread({ id: "t" }),
      ...Array.from({ length: count }, () => writer.post("t", content)),
    ]);
    await Promise.all([writer.createThread({ id: "other" }), writer.post("other", "Hi")]);
    return { proxy, ws: await online(alice.at(proxy.url)) };
  }

  test("that keeps failing is asked for ever more slowly, is reported once, and holds up no other", async () => {
    const { proxy, ws } = await withHistory(1, "Hello");
    const [asked, errors] = [[], []];
    ws.onError((error) => errors.push(error));
    proxy.inspect = (bytes, _, link) => bytes.includes("threads/t/") && asked.push(Date.now()) <= 3 && link.cut();
    ws.thread("t");
    await eventually(() => errors.length, "the third failure");
    await eventually(() => ws.thread("other").messages.length, "the other thread");
    expect(asked).toHaveLength(3);
    await eventually(() => ws.thread("t").messages.length, "the fourth attempt");
    expect(errors).toMatchObject([{ code: "unreachable", message: expect.stringContaining("history of thread `t`") }]);
    expect(asked[3] - asked[2]).toBeGreaterThan(3900);
  });

  test("that is on its way when the client closes fails as closed", async () => {
    const { proxy, ws } = await withHistory(1, "Hello");
    proxy.blackHole();
    const failure = failureOf(ws.loadOlder("t"));
    await ws.close();
    expect(await failure).toMatchObject({ code: "closed" });
  });

  test("that stalls half way fails in the end, and can be asked for again", async () => {
    const { proxy, ws } = await withHistory(50, "word ".repeat(4000));
    const chunks = new Map();
    proxy.inspect = (_, from, link) => {
      if (from === "server" && chunks.set(link, (chunks.get(link) ?? 0) + 1).get(link) === 2) link.mute();
    };
    const timers = vi.spyOn(globalThis, "setTimeout");
    onTestFinished(() => timers.mockRestore());
    const failure = failureOf(ws.loadOlder("t"));
    const [giveUp] = await eventually(() => timers.mock.calls.find(([, ms]) => ms === 60_000), "the response to start");
    proxy.inspect = undefined;
    giveUp();
    expect(await failure).toMatchObject({ code: "unreachable" });
    await ws.loadOlder("t");
    expect(ws.thread("t").messages).toHaveLength(50);
  });
});

describe("an edit made offline", () => {
  async function offline(text: string) {
    const [alice, proxy] = [await rig.workspace({ doc: text }), await rig.proxy()];
    const [ws, bob] = [await online(alice.at(proxy.url)), await online(await alice.as("bob"))];
    proxy.refuse();
    await reach(ws, "offline");
    const heal = () => [proxy.heal(), ws.connect()];
    return { alice, ws, bob, heal };
  }
  const write = (ws, text, options?) => ws.edit("doc", (doc) => Object.assign(doc, { text }), options);
  const same = "same\n".repeat(40);
  const faces = "😀".repeat(200);

  test.each([
    ["at the very start and end", "one two", "<one two", "one two>", "<one two>"],
    [
      "among repeated lines",
      `${same}|${same}`,
      `${same}|${same}x${same}`,
      `y\n${same}|${same}`,
      `y\n${same}|${same}x${same}`,
    ],
    [
      "between emoji that share a surrogate",
      `${faces} ${faces}.`,
      `😁${faces} ${faces}.`,
      `${faces} ${faces}😂.`,
      `😁${faces} ${faces}😂.`,
    ],
  ])("merges with another's %s", async (_, base, mine, theirs, merged) => {
    const { alice, ws, bob, heal } = await offline(base);
    const edit = write(ws, mine);
    await write(bob, theirs);
    heal();
    await edit;
    await eventually(() => bob.artifact("doc").version === 3, "bob's view");
    expect([await storedText(alice, "doc"), ws.artifact("doc").data.text]).toEqual([merged, merged]);
    expect(bob.artifact("doc").data.text).toBe(merged);
  });

  test("behind a refused one does not land on the wrong base, and both go back to their author", async () => {
    const { alice, ws, bob, heal } = await offline("We ship on Friday.");
    const edits = [write(ws, "We ship on Sunday."), write(ws, "We ship on Sat, Sunday.", { summary: "apart" })];
    await write(bob, "We ship in May.");
    heal();
    expect(await Promise.all(edits.map(failureOf))).toMatchObject([
      { rejection: { type: "version_conflict" }, attempted: { data: { text: "We ship on Sunday." } } },
      { rejection: { type: "version_conflict" }, attempted: { data: { text: "We ship on Sat, Sunday." } } },
    ]);
    expect([await storedText(alice, "doc"), ws.artifact("doc").data.text]).toEqual(Array(2).fill("We ship in May."));
  });
});
