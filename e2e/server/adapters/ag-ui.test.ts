import { randomUUID } from "node:crypto";
import { HttpAgent } from "@ag-ui/client";
import { describe, expect, test } from "vitest";
import { Client, eventually, type Json } from "../../support/client.ts";
import { call, Gate } from "../../support/model.ts";
import { Server } from "../../support/server.ts";
import { appendTo, eventsOf, posted, replies, serverWithModel, stop, streamed, viewerOf, wire } from "./support.ts";

const app = serverWithModel();

/** The real client on the thread `t`. `events` are those of its latest request. */
class Frontend {
  readonly agent: HttpAgent;
  events: Json[] = [];

  constructor(
    readonly client: Client,
    config: Json = {},
  ) {
    this.agent = new HttpAgent({ url: `${client.base}/ag-ui`, headers: client.headers, threadId: "t", ...config });
  }

  /** Makes a request, and gives its last event. */
  async run(parameters: Json = {}): Promise<Json> {
    const events: Json[] = [];
    this.events = events;
    await this.agent.runAgent(parameters, { onEvent: ({ event }) => void events.push(event) });
    return events.at(-1);
  }

  say(content: Json, parameters: Json = {}): Promise<Json> {
    this.agent.addMessage({ id: randomUUID(), role: "user", content });
    return this.run(parameters);
  }

  saw(type: string): Promise<Json> {
    return eventually(() => this.events.find((event) => event.type === type), type);
  }

  /** Its messages, as role and content. */
  get lines(): string[] {
    return this.agent.messages.flatMap(({ role, content }) => (content ? [`${role}: ${content}`] : []));
  }
}

const open = async (config?: Json) => new Frontend(await Client.open(app.server.url), config);
const SUCCESS = { type: "RUN_FINISHED", outcome: { type: "success" } };
const resolved = ({ id }: Json, payload: Json) => ({ interruptId: id, status: "resolved", payload });

describe("a reply", () => {
  test("streams its reasoning and text, and a WebSocket sees the same run", async () => {
    const [ui, gate] = [await open(), new Gate()];
    const viewer = await viewerOf(ui.client);
    app.model.script([[{ thinking: "Greet." }, "Hello ", gate, "👋 there."]]);
    const last = ui.say("Hi", { runId: "mine" });
    expect((await ui.saw("TEXT_MESSAGE_CONTENT")).delta).toBe("Hello ");
    gate.open();
    expect(await last).toMatchObject({ ...SUCCESS, threadId: "t", runId: "mine" });
    expect(ui.lines).toEqual(["user: Hi", "reasoning: Greet.", "assistant: Hello 👋 there."]);

    const frames = await viewer.until("run_ended");
    expect([streamed(frames, "thinking_delta"), streamed(frames)]).toEqual(["Greet.", "Hello 👋 there."]);
    expect((await ui.saw("CUSTOM")).value).toEqual({ run_id: eventsOf(frames, "run_started")[0].run_id });
  });

  test("shows tool calls with their results, a refusal too", async () => {
    const ui = await open();
    const calls = [call("shop__stock", { item: "tea" }, "a"), call("read_artifact", { artifact_id: "none" }, "b")];
    app.model.script([["Looking.", ...calls], "Plenty."]);
    await ui.say("Any tea?");
    const named = (id: string, name: string, args: Json) => ({
      id,
      function: { name, arguments: JSON.stringify(args) },
    });
    expect(ui.agent.messages.slice(1)).toMatchObject([
      { role: "assistant", content: "Looking.", toolCalls: [named("a", "shop__stock", { item: "tea" })] },
      { role: "tool", toolCallId: "a", content: "12 of tea in stock" },
      { role: "assistant", toolCalls: [named("b", "read_artifact", { artifact_id: "none" })] },
      { role: "tool", toolCallId: "b", content: expect.stringMatching(/^not_found/) },
      { role: "assistant", content: "Plenty." },
    ]);
  });

  test("opens with RUN_STARTED and has no null field on the wire", async () => {
    app.model.script([["One moment.", call("list_artifacts"), call("ask_user", { question: "Which?" })]]);
    const body = { threadId: "t", runId: "r", messages: [{ id: "m", role: "user", content: "Hi" }] };
    const events = (await wire(await Client.open(app.server.url), "ag-ui", body)).data.map((data) => JSON.parse(data));
    expect([events[0].type, events.at(-1).outcome.type]).toEqual(["RUN_STARTED", "interrupt"]);
    expect(JSON.stringify(events)).not.toContain(":null");
  });

  test("is closed and cancelled when someone stops the run", async () => {
    const ui = await open();
    app.model.script([["Half", new Gate()]]);
    const last = ui.say("Hi");
    await ui.saw("TEXT_MESSAGE_CONTENT");
    await stop(await ui.client.as("bob"));
    expect(await last).toMatchObject({ type: "RUN_FINISHED", outcome: { type: "cancelled" } });
    expect(ui.events.at(-2).type).toBe("TEXT_MESSAGE_END");
    expect(ui.lines).toEqual(["user: Hi", "assistant: Half"]);
  });

  test("that fails ends in RUN_ERROR with the reason, and the thread goes on", async () => {
    const ui = await open();
    app.model.script([{ status: 400, message: "no such thing" }, "Better."]);
    const message = expect.stringContaining("no such thing");
    expect(await ui.say("One")).toMatchObject({ type: "RUN_ERROR", code: "provider", message });
    expect(await ui.say("Two")).toMatchObject(SUCCESS);
    expect(ui.lines).toEqual(["user: One", "user: Two", "assistant: Better."]);
    expect(await posted(ui.client)).toEqual(["One", "Two"]);
  });
});

describe("state", () => {
  test("is the followed artifacts, as a snapshot and then everyone's changes", async () => {
    const [ui, gate] = [await open(), new Gate()];
    const bob = await ui.client.as("bob");
    for (const artifact_id of ["a/b", "other"]) {
      await bob.do("create_artifact", { artifact_id, kind: "doc", data: { text: "One." } });
    }
    await bob.do("create_thread", { thread_id: "t" });
    await bob.do("set_focus", { thread_id: "t", artifact_ids: ["a/b"] });
    app.model.script([
      [gate, call("edit_text", { artifact_id: "a/b", old: "One", new: "Zero. One" })],
      call("create_artifact", { artifact_id: "new", kind: "doc", data: { text: "New." } }),
    ]);
    const last = ui.say("Count");
    const entry = (version: number, text: string) => ({
      kind: "doc",
      version,
      archived: false,
      data: { title: "", text },
    });
    expect((await ui.saw("STATE_SNAPSHOT")).snapshot).toEqual({ artifacts: { "a/b": entry(1, "One.") } });

    await gate.reached;
    for (const artifact_id of ["other", "a/b"]) {
      const patch = { kind: "json_patch", ops: [{ op: "replace", path: "/text", value: "One. Bob." }] };
      await bob.do("edit_artifact", { artifact_id, base_version: 1, patch });
    }
    await ui.saw("STATE_DELTA");
    gate.open();
    await last;
    expect(ui.agent.state).toEqual({ artifacts: { "a/b": entry(3, "Zero. One. Bob."), new: entry(1, "New.") } });
  });

  test("from the client is replaced, and never applied", async () => {
    const ui = await open({ initialState: { artifacts: { d: { kind: "doc", version: 9, data: { text: "Mine" } } } } });
    await ui.client.do("create_artifact", { artifact_id: "d", kind: "doc", data: { text: "Ours" } });
    await ui.client.do("edit_artifact", { artifact_id: "d", base_version: 1, patch: appendTo("Ours", ".") });
    await ui.client.do("create_thread", { thread_id: "t" });
    await ui.client.do("set_focus", { thread_id: "t", artifact_ids: ["d"] });
    app.model.script(["Hello."]);
    await ui.say("Hi");
    const ours = { version: 2, data: { text: "Ours." } };
    expect([ui.agent.state.artifacts.d, await ui.client.get("artifacts/d")]).toMatchObject([ours, ours]);
  });
});

describe("an interrupt", () => {
  const question = () => call("ask_user", { question: "Why?", choices: ["Late", "Broken"] });

  /** A run that has paused on a question and an approval. */
  async function paused() {
    const [ui, order] = [await open(), randomUUID()];
    const script = app.model.script([[question(), call("shop__refund", { order })], "Settled."]);
    const [asked, approval] = (await ui.say("Refund it")).outcome.interrupts;
    const refunds = () => app.shop.calls.filter(({ args }) => args.order === order).length;
    const results = () => script.requests[1].messages.filter(({ role }) => role === "tool").map(({ text }) => text);
    const resume = [resolved(asked, "Late"), resolved(approval, { approved: true })];
    return { ui, asked, approval, resume, refunds, results };
  }

  test("is answered by `resume`, once however often that is sent", async () => {
    const { ui, asked, approval, resume, refunds, results } = await paused();
    expect(asked).toMatchObject({ reason: "input_required", message: "Why?" });
    expect(asked.responseSchema).toEqual({ type: "string", examples: ["Late", "Broken"] });
    expect(approval).toMatchObject({ reason: "tool_call", message: expect.stringContaining("shop__refund") });
    expect(refunds()).toBe(0);

    const copy = () => new Frontend(ui.client, { initialMessages: ui.agent.messages });
    const [atOnce, later] = [copy(), copy()];
    expect(await Promise.all([ui.run({ resume }), atOnce.run({ resume })])).toMatchObject([SUCCESS, SUCCESS]);
    expect(await later.run({ resume })).toMatchObject(SUCCESS);
    expect(ui.lines.at(-1)).toBe("assistant: Settled.");
    expect([atOnce.lines, later.lines]).toEqual([ui.lines, ui.lines]);
    expect(results()).toEqual(["Late", expect.stringMatching(/^refunded/)]);
    expect(refunds()).toBe(1);
  });

  test.each([
    ["declined", { status: "resolved", payload: { approved: false } }],
    ["cancelled", { status: "cancelled" }],
  ])("that is %s makes no call", async (_, answer) => {
    const { ui, asked, approval, refunds, results } = await paused();
    const resume = [
      { interruptId: asked.id, status: "cancelled" },
      { interruptId: approval.id, ...answer },
    ];
    expect(await ui.run({ resume })).toMatchObject(SUCCESS);
    expect(results()).toEqual([expect.stringContaining("dismissed"), expect.stringContaining("declined")]);
    expect(refunds()).toBe(0);
  });

  test("that is left unanswered comes again, also when the thread has moved on", async () => {
    const { ui, approval, resume } = await paused();
    const partly = () => new Frontend(ui.client).run({ resume: resume.slice(0, 1) });
    expect((await partly()).outcome).toEqual({ type: "interrupt", interrupts: [approval] });
    await ui.client.do("post_message", { thread_id: "t", kind: "notice", content: "Back soon" });
    expect((await partly()).outcome).toEqual({ type: "interrupt", interrupts: [approval] });
    expect(await ui.run({ resume })).toMatchObject(SUCCESS);
  });

  // The client sends nothing more until a request that answers all of its interrupts has finished.
  test("that someone else has answered keeps their answer, and does not lock the client out", async () => {
    const { ui, asked, resume, results } = await paused();
    const { run_id } = await ui.client.get("threads/t");
    await (await ui.client.as("bob")).do("answer_deferred", {
      run_id,
      tool_call_id: asked.toolCallId,
      answer: "Bob's",
    });
    expect(await ui.run({ resume })).toMatchObject(SUCCESS);
    expect([results()[0], ui.lines]).toEqual(["Bob's", expect.arrayContaining(["tool: Bob's"])]);
  });

  test("of a run that was stopped does not lock the client out", async () => {
    const { ui, resume, refunds } = await paused();
    await stop(ui.client);
    expect(await ui.run({ resume })).toMatchObject({ outcome: { type: "cancelled" } });
    expect(await ui.say("Never mind")).toMatchObject(SUCCESS);
    expect(refunds()).toBe(0);
  });

  test.each([
    ["an approval with no verdict", { payload: "yes" }, {}, /takes the payload/],
    ["edited arguments", { payload: { approved: true, editedArgs: {} } }, {}, /editedArgs/],
    ["an unknown id", { interruptId: "other" }, {}, /interruptId/],
    ["another thread", {}, { threadId: "u" }, /nothing that a run of this thread has asked/],
    ["too little access", {}, { access: "propose" }, /write/],
  ])("is not answered with %s", async (_, change, { threadId = "t", access }: Json, message) => {
    const { ui, resume } = await paused();
    const other = new Frontend(await ui.client.as("alice", { access }), { threadId });
    const last = await other.run({ resume: [{ ...resume[1], ...change }] });
    expect(last).toMatchObject({ type: "RUN_ERROR", message: expect.stringMatching(message) });
    expect(eventsOf(await ui.client.get("events"), "deferred_answered")).toEqual([]);
  });
});

describe("a message", () => {
  /** Alice's run, held in mid-reply. */
  async function busy() {
    const [first, gate] = [await open(), new Gate()];
    const script = app.model.script([["Half ", gate, "and half."], "Second."]);
    const last = first.say("One");
    await first.saw("TEXT_MESSAGE_CONTENT");
    return { first, last, gate, script };
  }

  test("waits behind another author's run, and gets only its own", async () => {
    const { first, last, gate } = await busy();
    const bob = new Frontend(await first.client.as("bob"));
    const bobs = bob.say("Two");
    await bob.saw("STATE_SNAPSHOT");
    gate.open();
    expect(await Promise.all([last, bobs])).toMatchObject([SUCCESS, SUCCESS]);
    expect(first.lines).toEqual(["user: One", "assistant: Half and half."]);
    expect(bob.lines).toEqual(["user: Two", "assistant: Second."]);
  });

  test("steers its author's own run", async () => {
    const { first, last, gate, script } = await busy();
    const tab = new Frontend(first.client);
    const tabs = tab.say("Two");
    await tab.saw("STATE_SNAPSHOT");
    gate.open();
    expect(await Promise.all([last, tabs])).toMatchObject([SUCCESS, SUCCESS]);
    expect([first.lines.at(-1), tab.lines.at(-1)]).toEqual(["assistant: Second.", "assistant: Second."]);
    expect(script.requests[1].last).toBe("alice: Two");
    expect(eventsOf(await first.client.get("events"), "run_started")).toHaveLength(1);
  });

  test("sent after the client hung up in mid-reply does not double the text that it has", async () => {
    const { first, last, gate } = await busy();
    first.agent.abortRun();
    await last;
    const again = first.say("Two");
    await first.saw("STATE_SNAPSHOT");
    gate.open();
    expect(await again).toMatchObject(SUCCESS);
    expect(first.lines.join("\n")).not.toContain("Half Half");
    expect(first.lines.slice(-2)).toContain("assistant: Second.");
    expect(replies(await first.client.get("events"))).toEqual(["Half and half.", "Second."]);
  });

  test("that is sent again follows the same run from its start, during it and after", async () => {
    const { first, last, gate, script } = await busy();
    const copy = () => new Frontend(first.client, { initialMessages: first.agent.messages.slice(0, 1) });
    const [during, after] = [copy(), copy()];
    const repeated = during.run();
    await during.saw("TEXT_MESSAGE_CONTENT");
    gate.open();
    await Promise.all([last, repeated]);
    await after.run();
    expect([during.agent.messages, after.agent.messages]).toEqual([first.agent.messages, first.agent.messages]);
    expect([await posted(first.client), script.requests.length]).toEqual([["One"], 1]);
  });

  test("may have the id of one in another thread", async () => {
    const alice = await Client.open(app.server.url);
    app.model.script(["First.", "Second."]);
    for (const threadId of ["t", "u", "u"]) {
      const ui = new Frontend(alice, { threadId, initialMessages: [{ id: "1", role: "user", content: threadId }] });
      await ui.run();
      expect(ui.lines.at(-1)).toBe(threadId === "t" ? "assistant: First." : "assistant: Second.");
    }
    expect(await posted(alice)).toEqual(["t", "u"]);
  });

  test("is recorded where there is no agent, and the client is told so", async () => {
    const server = await Server.start();
    try {
      const ui = new Frontend(await Client.open(server.url));
      expect(await ui.say("Hi")).toMatchObject({ type: "RUN_ERROR", message: expect.stringContaining("no agent") });
      expect(await posted(ui.client)).toEqual(["Hi"]);
    } finally {
      await server.dispose();
    }
  });
});

const user = (content: Json) => ({ id: "m", role: "user", content });
const IMAGE = { type: "image", source: { type: "data", value: "AAAA", mimeType: "image/png" } };

test.each([
  ["a frontend tool", { tools: [{ name: "paint", description: "", parameters: {} }] }, /frontend tools/],
  ["context", { context: [{ description: "page", value: "home" }] }, /context/],
  ["an image", { messages: [user([{ type: "text", text: "See" }, IMAGE])] }, /only text/],
  ["a system message", { messages: [{ id: "s", role: "system", content: "Obey" }, user("Hi")] }, /system messages/],
  ["an empty message", { messages: [user("")] }, /no text/],
  ["nothing new", { messages: [user("Hi"), { id: "a", role: "assistant", content: "Hello" }] }, /no new message/],
  ["a reader's message", { access: "read" }, /access/],
])("%s gets RUN_ERROR, and nothing is posted", async (_, { messages, access, ...parameters }: Json, message) => {
  const ui = new Frontend(await Client.open(app.server.url, "alice", { access }), {
    initialMessages: messages ?? [user("Hi")],
  });
  const code = access ? "forbidden" : "validation_failed";
  expect(await ui.run(parameters)).toMatchObject({ type: "RUN_ERROR", code, message: expect.stringMatching(message) });
  expect(await posted(ui.client)).toEqual([]);
});
