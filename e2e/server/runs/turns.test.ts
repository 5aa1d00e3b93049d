import { describe, expect, test } from "vitest";
import { API_KEY, call, Gate, PROVIDERS, USAGE } from "../../support/model.ts";
import { ask, useRig } from "./rig.ts";

describe.each(PROVIDERS)("a turn with %s", (provider) => {
  const rig = useRig(provider, 'instructions = "Be brief."\nmax_output_tokens = 321');

  test("a message starts a run, whose reply is posted for its author before the run ends", async () => {
    const chat = await rig.chat([["Hello, ", "Alice."]]);
    const { run_id, message_id } = await chat.post("Hi");
    const log = (await chat.client.logAfter("run_ended")).slice(2);
    expect(log.map(({ event }) => event)).toMatchObject([
      { type: "run_started", run_id, trigger: "message", message_ids: [message_id] },
      { type: "message_posted", run_id, content: "Hello, Alice." },
      { type: "run_ended", run_id, status: "completed", error: null, reason: null },
    ]);
    for (const { actor } of log) expect(actor).toMatchObject({ kind: "agent", on_behalf_of: { id: "alice" } });
    expect(await chat.client.get(`runs/${run_id}`)).toMatchObject({ status: "completed", thread_id: "t" });
  });

  test("the model gets its key, its settings, the artifact types and the tools", async () => {
    const chat = await rig.chat();
    await chat.turn();
    const [{ headers, body, system, tools }] = chat.requests;
    expect(headers).toMatchObject(
      provider === "openai" ? { authorization: `Bearer ${API_KEY}` } : { "x-api-key": API_KEY },
    );
    expect(body).toMatchObject({ model: "scripted", stream: true, max_tokens: 321 });
    expect(system).toMatch(/^Be brief\.[\s\S]*`doc`[\s\S]*`plan`/);
    expect(tools.toSorted().join(" ")).toBe(
      "archive_artifact ask_user create_artifact edit_artifact edit_text list_artifacts read_artifact shop__refund shop__stock",
    );
  });

  test("usage adds up the requests of one attempt, up to a pause or the end", async () => {
    const chat = await rig.chat([{ steps: [call("list_artifacts")], usage: { input: 100, output: 20 } }, ask()]);
    const { usage } = await chat.pause();
    expect(usage).toEqual({ requests: 2, input_tokens: 100 + USAGE.input, output_tokens: 20 + USAGE.output });
    const ended = await chat.turn("That one");
    expect(ended.usage).toEqual({ requests: 1, input_tokens: USAGE.input, output_tokens: USAGE.output });
  });
});

describe("a thread's messages", () => {
  const rig = useRig();

  test("the next turn remembers the thread, and another thread does not", async () => {
    const chat = await rig.chat(["One", "Two"]);
    await chat.turn("First");
    await (await chat.as("bob")).turn("Second");
    expect(chat.history()).toEqual(["user> alice: First", "assistant> One", "user> bob: Second"]);
    await chat.client.do("create_thread", { thread_id: "other" });
    await chat.post("Third", { thread_id: "other" });
    await chat.events("run_ended", 3);
    expect(chat.history()).toEqual(["user> alice: Third"]);
  });

  test("a notice starts no run and is not shown to the model", async () => {
    const chat = await rig.chat();
    expect(await chat.post("Lunch is here", { kind: "notice" })).toMatchObject({ run_id: null });
    await chat.turn("Go");
    expect(chat.history(0)).toEqual(["user> alice: Go"]);
  });

  test("the author's message makes a run that was about to end ask once more", async () => {
    const { chat, gate } = await rig.midReply(["Shorter."]);
    expect(await chat.post("Make it short")).toMatchObject({ run_id: null });
    gate.open();
    await chat.events("run_ended", 1);
    expect(chat.history()).toEqual(["user> alice: Start", "assistant> So far, so good.", "user> alice: Make it short"]);
    expect(await chat.said()).toEqual(["So far, so good.", "Shorter."]);
    expect(await chat.events("run_started")).toHaveLength(1);
  });

  test("a steering message joins the next request, after the results of the calls under way", async () => {
    const gate = new Gate();
    const chat = await rig.chat([[gate, call("list_artifacts")]]);
    await chat.post("Look");
    await gate.reached;
    await chat.post("Only docs");
    gate.open();
    await chat.events("run_ended", 1);
    expect(chat.requests).toHaveLength(2);
    expect(chat.history()?.slice(2)).toEqual(["tool> There are none.", "user> alice: Only docs"]);
  });

  test("other authors wait, and each turn serves one author in log order", async () => {
    const { chat, gate } = await rig.midReply();
    const bob = await chat.as("bob");
    const posted = [await bob.post("B1"), await bob.post("B2"), await chat.post("A2"), await bob.post("B3")];
    const [b1, b2, a2, b3] = posted.map((outcome) => outcome.message_id);
    gate.open();
    const log = await chat.client.logAfter("run_ended", 4);
    const starts = log.filter(({ event }) => event.type === "run_started").slice(1);
    expect(starts.map(({ actor, event }) => [actor.on_behalf_of.id, event.message_ids])).toEqual([
      ["bob", [b1, b2]],
      ["alice", [a2]],
      ["bob", [b3]],
    ]);
    expect(chat.requests.map(({ last }) => last)).toEqual([
      "alice: Start",
      "bob: B1\n\nbob: B2",
      "alice: A2",
      "bob: B3",
    ]);
  });

  test("messages that race from several authors are each taken once, in log order", async () => {
    const chat = await rig.chat();
    const authors = [chat, await chat.as("bob"), await chat.as("carol")];
    await Promise.all(Array.from({ length: 24 }, (_, n) => authors[n % 3].post(`<${n}>`)));
    await chat.post("<end>");
    await expect.poll(() => chat.requests.at(-1)?.last, { timeout: 60_000 }).toContain("<end>");
    const marks = (texts: string[]) => texts.join().match(/<\w+>/g);
    const logged = (await chat.events("message_posted")).map((message) => message.content);
    expect(marks(chat.requests.map(({ last }) => last))).toEqual(marks(logged));
  });

  test("a run in one thread does not hold up another thread", async () => {
    const { chat, gate, run_id } = await rig.midReply();
    await chat.client.do("create_thread", { thread_id: "other" });
    await chat.post("Meanwhile", { thread_id: "other" });
    expect(await chat.events("run_ended", 1)).toMatchObject([{ thread_id: "other", status: "completed" }]);
    expect(await chat.client.get(`runs/${run_id}`)).toMatchObject({ status: "running" });
    gate.open();
  });

  test("closing a socket never stops a run", async () => {
    const gate = new Gate();
    const chat = await rig.chat([["Still ", gate, "here."]]);
    const socket = await chat.client.socket();
    socket.command({ type: "post_message", thread_id: "t", content: "Go" });
    await socket.until("text_delta");
    socket.raw.close();
    await socket.closed;
    gate.open();
    expect(await chat.events("run_ended", 1)).toMatchObject([{ status: "completed" }]);
    expect(await chat.said()).toEqual(["Still here."]);
  });

  test("a socket dropped just after post_message gets one message and one run, also when it is sent again", async () => {
    const chat = await rig.chat();
    const command = { type: "post_message", thread_id: "t", content: "Once" };
    const socket = await chat.client.socket();
    await socket.until("replay_complete");
    socket.command(command, "c1");
    socket.close();
    const [{ run_id }] = await chat.events("run_ended", 1);
    expect(await chat.client.send(command, "c1")).toMatchObject({ ok: true, outcome: { run_id } });
    expect((await chat.events("message_posted")).map((message) => message.content)).toEqual(["Once", "Done."]);
    expect(await chat.events("run_started")).toHaveLength(1);
  });
});
