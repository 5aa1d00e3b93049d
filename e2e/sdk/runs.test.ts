import { afterAll, expect, test } from "vitest";
import { eventually } from "../support/client.ts";
import { call, Gate, Model } from "../support/model.ts";
import { online, reach, useServer } from "./rig.ts";

const model = await Model.start();
const rig = useServer(() => ({ config: model.config() }));
afterAll(() => model.close());

async function chat(replies, options = {}) {
  model.script(replies);
  const proxy = await rig.proxy();
  const ws = await online((await rig.workspace()).at(proxy.url), options);
  await ws.createThread({ id: "t" });
  await ws.post("t", "Go");
  return { ws, proxy, reply: () => ws.thread("t").messages[1] };
}

test.each(["websocket", "sse"])("a reply grows under one key, across a drop, over %s", async (transport) => {
  const [first, second] = [new Gate(), new Gate()];
  const { ws, proxy, reply } = await chat([["One ", first, "two ", second, "three."]], { transport });
  await eventually(() => reply()?.content === "One ", "the reply's start");
  const { key, progress } = reply();

  proxy.refuse();
  await reach(ws, "offline");
  first.open();
  await second.reached;
  proxy.heal();
  await eventually(() => reply()?.content === "One two ", "what was missed");
  second.open();
  await eventually(() => !ws.thread("t").run, "the run's end");
  expect(progress).toBe("streaming");
  expect(ws.thread("t").messages.slice(1)).toMatchObject([{ key, content: "One two three.", progress: "stored" }]);
});

test("a question is answered, and the run goes on", async () => {
  const { ws, reply } = await chat([call("ask_user", { question: "When?" }), "Friday it is."]);
  const request = await eventually(() => ws.thread("t").run?.pending[0], "the question");
  await ws.answer(ws.runs()[0].id, request.tool_call_id, "Friday");
  await eventually(() => reply()?.progress === "stored", "the reply");
  expect(ws.thread("t").items).toMatchObject([
    { type: "message" },
    { type: "tool", name: "ask_user", result: "Friday" },
    { type: "message", content: "Friday it is." },
  ]);
});

test("a run is stopped", async () => {
  const { ws, reply } = await chat([["Half", new Gate()]]);
  await eventually(reply, "the reply's start");
  await ws.stop(ws.thread("t").run.id);
  await eventually(() => !ws.thread("t").run, "the run's end");
  expect(ws.thread("t").items.at(-1)).toMatchObject({ type: "ended", status: "stopped" });
});
