import { randomUUID } from "node:crypto";
import {
  AbstractChat,
  lastAssistantMessageIsCompleteWithApprovalResponses as approvalsAnswered,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithToolCalls as questionsAnswered,
  type UIMessage,
  validateUIMessages,
} from "ai";
import { describe, expect, test } from "vitest";
import { Client, eventually, type Json } from "../../support/client.ts";
import { call, Gate } from "../../support/model.ts";
import { TcpProxy } from "../../support/proxy.ts";
import { eventsOf, posted, serverWithModel, stop, streamed, viewerOf, wire } from "./support.ts";

const app = serverWithModel();

/** What `useChat` wraps, on the thread `t`, with its state in a plain object where a framework would have its own. */
class Chat extends AbstractChat<UIMessage> {
  constructor(
    readonly client: Client,
    messages: UIMessage[] = [],
    transport: Json = {},
  ) {
    super({
      id: "t",
      transport: new DefaultChatTransport({ api: `${client.base}/chat`, headers: client.headers, ...transport }),
      sendAutomaticallyWhen: (chat) => approvalsAnswered(chat) || questionsAnswered(chat),
      state: {
        status: "ready",
        error: undefined,
        messages,
        snapshot: structuredClone,
        pushMessage(message) {
          this.messages = [...this.messages, structuredClone(message)];
        },
        popMessage() {
          this.messages = this.messages.slice(0, -1);
        },
        replaceMessage(index, message) {
          this.messages = this.messages.with(index, structuredClone(message));
        },
      },
    });
  }

  /** A new page on the thread, which starts from the server's history. */
  static async load(client: Client): Promise<Chat> {
    const messages = await client.get("chat/t/messages");
    return new Chat(client, messages.length > 0 ? await validateUIMessages({ messages }) : []);
  }

  /** The last message's parts, but for the marks between steps. */
  get parts(): Json[] {
    return this.lastMessage?.parts.filter((part) => part.type !== "step-start") ?? [];
  }

  /** Its text parts, each after its message's role. */
  get lines(): string[] {
    return this.messages.flatMap(({ role, parts }) =>
      parts.flatMap((part) => (part.type === "text" ? [`${role}: ${part.text}`] : [])),
    );
  }

  async shows(text: string, status = "ready"): Promise<void> {
    await eventually(() => this.error || (this.parts.at(-1)?.text === text && this.status === status), `“${text}”`);
    expect(this.error).toBeUndefined();
  }
}

const open = async () => new Chat(await Client.open(app.server.url));
const outline = (chat: Chat) => chat.messages.map(({ id, role, parts }) => ({ id, role, parts }));

/** A reload shows what the chat has built from its streams. */
async function expectSameAfterReload(chat: Chat): Promise<void> {
  expect(outline(await Chat.load(chat.client))).toEqual(outline(chat));
}

/** A chat whose reply is held halfway, after a tool call. */
async function busy(chat?: Chat) {
  const [first, gate] = [chat ?? (await open()), new Gate()];
  const script = app.model.script([["Looking.", call("list_artifacts")], ["Half ", gate, "and half."], "Second."]);
  const sent = first.sendMessage({ text: "One" });
  await first.shows("Half ", "streaming");
  return { first, sent, gate, script };
}
const WHOLE = ["user: One", "assistant: Looking.", "assistant: Half and half."];

describe("a reply", () => {
  test("streams its reasoning and text, and a WebSocket sees the same run", async () => {
    const [chat, gate] = [await open(), new Gate()];
    const viewer = await viewerOf(chat.client);
    app.model.script([[{ thinking: "Greet." }, "Hello ", gate, "👋 there."]]);
    void chat.sendMessage({ text: "Hi" });
    await chat.shows("Hello ", "streaming");
    gate.open();
    await chat.shows("Hello 👋 there.");
    expect(chat.parts).toMatchObject([{ type: "reasoning", text: "Greet.", state: "done" }, { state: "done" }]);

    const frames = await viewer.until("run_ended");
    expect([streamed(frames, "thinking_delta"), streamed(frames)]).toEqual(["Greet.", "Hello 👋 there."]);
    expect(chat.lastMessage?.metadata).toEqual({ run_id: eventsOf(frames, "run_started")[0].run_id });
  });

  test("has tool parts, and its own changes as data parts", async () => {
    const chat = await open();
    const doc = { artifact_id: "d", kind: "doc", data: { text: "One." } };
    app.model.script([
      [call("create_artifact", doc), call("create_artifact", { kind: "plan", data: {} })],
      async () => {
        await chat.client.do("create_artifact", { kind: "doc", data: {} });
        return [call("edit_text", { artifact_id: "d", old: "One", new: "Two" }), call("read_artifact", "{broken")];
      },
    ]);
    await chat.sendMessage({ text: "Write" });
    await chat.shows("Done.");
    expect(chat.parts).toMatchObject([
      { type: "tool-create_artifact", state: "output-available", input: doc, providerExecuted: true },
      { type: "data-artifact", data: { type: "artifact_created", artifact_id: "d" } },
      { type: "tool-create_artifact", output: expect.stringContaining("proposal") },
      { type: "data-proposal", data: { change: { kind: "plan" } } },
      { type: "tool-edit_text", state: "output-available" },
      { type: "data-artifact", data: { type: "artifact_changed", version: 2 } },
      { type: "tool-read_artifact", state: "output-error", errorText: expect.stringContaining("JSON") },
      { type: "text" },
    ]);
    await expectSameAfterReload(chat);
  });

  test("has the protocol's header and last line", async () => {
    app.model.script(["Hello."]);
    const body = { id: "t", messages: [{ id: "m", role: "user", parts: [{ type: "text", text: "Hi" }] }] };
    const { headers, data } = await wire(await Client.open(app.server.url), "chat", body);
    expect([headers.get("x-vercel-ai-ui-message-stream"), data.at(-1)]).toEqual(["v1", "[DONE]"]);
  });

  test("keeps its text when the run is stopped", async () => {
    const { first, sent } = await busy();
    await stop(first.client);
    await sent;
    expect([first.status, first.parts.at(-1)]).toMatchObject(["ready", { text: "Half ", state: "done" }]);
    await expectSameAfterReload(first);
  });

  test("that fails is the chat's error, and the next message is posted alone", async () => {
    const chat = await open();
    app.model.script([{ status: 400, message: "no such thing" }, "Better."]);
    await chat.sendMessage({ text: "One" });
    expect(chat.error?.message).toContain("no such thing");
    await chat.sendMessage({ text: "Two" });
    await chat.shows("Better.");
    expect(await posted(chat.client)).toEqual(["One", "Two"]);
  });

  test("to a message that waits behind another author's run has nothing of that run", async () => {
    const { first, sent, gate } = await busy();
    const bob = new Chat(await first.client.as("bob"));
    const bobs = bob.sendMessage({ text: "Two" });
    await first.client.logAfter("message_posted", 3);
    gate.open();
    await Promise.all([sent, bobs]);
    expect([first.lines, bob.lines]).toEqual([WHOLE, ["user: Two", "assistant: Second."]]);
    expect((await Chat.load(bob.client)).lines).toEqual([...WHOLE, ...bob.lines]);
  });

  test("to a message that steers a run does not repeat what the run had finished saying", async () => {
    const { first, gate, script } = await busy();
    await first.stop();
    void first.sendMessage({ text: "Two" });
    await first.client.logAfter("message_posted", 3);
    gate.open();
    await first.shows("Second.");
    expect(script.requests[2].last).toBe("alice: Two");
    expect(first.lines.filter((line) => line === "assistant: Looking.")).toHaveLength(1);
  });
});

describe("a pause", () => {
  async function paused(reply: Json = "Settled.") {
    const [chat, order] = [await open(), randomUUID()];
    const script = app.model.script([call("shop__refund", { order }), reply]);
    await chat.sendMessage({ text: "Refund it" });
    expect(chat.parts).toMatchObject([{ type: "tool-shop__refund", state: "approval-requested", input: { order } }]);
    const refunds = () => app.shop.calls.filter(({ args }) => args.order === order).length;
    return { chat, id: chat.parts[0].approval.id, script, refunds };
  }

  test.each([
    [{ approved: true }, "output-available", /^refunded/, 1],
    [{ approved: false, reason: "Too late." }, "output-denied", /declined.*Too late\./, 0],
  ])("for an approval takes %j, from a reloaded page too", async (answer, state, told, count) => {
    const { chat: before, id, script, refunds } = await paused();
    await expectSameAfterReload(before);
    const chat = await Chat.load(before.client);
    await chat.addToolApprovalResponse({ id, ...answer });
    await chat.shows("Settled.");
    expect(chat.parts).toMatchObject([{ state }, { type: "text" }]);
    expect(script.requests[1].last).toMatch(told);
    expect(refunds()).toBe(count);
    expect((await Chat.load(chat.client)).parts).toMatchObject([
      { state, approval: { approved: answer.approved } },
      {},
    ]);
  });

  test("for a question takes the tool's output as the answer", async () => {
    const chat = await open();
    const input = { question: "Why?", choices: ["Late", "Broken"] };
    const script = app.model.script([call("ask_user", input, "q"), "I see."]);
    await chat.sendMessage({ text: "Refund it" });
    expect(chat.parts).toMatchObject([{ type: "tool-ask_user", state: "input-available", input }]);
    await chat.addToolOutput({ tool: "ask_user", toolCallId: "q", output: "Late" });
    await chat.shows("I see.");
    expect(script.requests[1].last).toBe("Late");
    await expectSameAfterReload(chat);
  });

  test("is ended by a new message, which declines the call", async () => {
    const { chat, refunds } = await paused();
    await chat.sendMessage({ text: "No, wait" });
    expect([chat.lines, refunds()]).toEqual([["user: Refund it", "user: No, wait", "assistant: Settled."], 0]);
    const reloaded = await Chat.load(chat.client);
    expect(reloaded.lines).toEqual(chat.lines);
    expect(reloaded.messages[1].parts.at(-1)).toMatchObject({ state: "output-denied" });
  });

  test("that another page has answered makes its call once, and both pages get the reply", async () => {
    const { chat, id, refunds } = await paused();
    for (const page of [await Chat.load(chat.client), chat]) {
      await page.addToolApprovalResponse({ id, approved: true });
      await page.shows("Settled.");
    }
    expect(refunds()).toBe(1);
  });

  test.each([
    ["an approval", "was stopped"],
    ["an approval", "has nothing more to say"],
    ["a question", "was stopped"],
    ["a question", "has nothing more to say"],
  ])("for %s is answered by one request, not by a loop, if the run %s", async (kind, fate) => {
    let requests = 0;
    const counted = (url: string, init: RequestInit) =>
      ++requests > 2 ? Promise.reject(new Error("The answer was sent again")) : fetch(url, init);
    const chat = new Chat(await Client.open(app.server.url), [], { fetch: counted });
    const asked = kind === "a question" ? call("ask_user", { question: "Why?" }) : call("shop__refund", { order: "1" });
    app.model.script([asked, []]);
    await chat.sendMessage({ text: "Refund it" });
    if (fate === "was stopped") await stop(chat.client);
    const [{ toolCallId, approval }] = chat.parts;
    if (approval) await chat.addToolApprovalResponse({ id: approval.id, approved: true });
    else await chat.addToolOutput({ tool: "ask_user", toolCallId, output: "Late" });
    await eventually(() => requests > 1 && ["ready", "error"].includes(chat.status), "the end of the answer's stream");
    expect([chat.error, requests]).toEqual([undefined, 2]);
  });

  test("is part of the reply that a reloaded page resumes", async () => {
    const gate = new Gate();
    const { chat, id } = await paused(["Half ", gate, "and half."]);
    await chat.addToolApprovalResponse({ id, approved: true });
    await chat.shows("Half ", "streaming");
    const page = await Chat.load(chat.client);
    void page.resumeStream();
    await page.shows("Half ", "streaming");
    gate.open();
    await Promise.all([chat.shows("Half and half."), page.shows("Half and half.")]);
    expect(page.parts).toMatchObject([{ state: "output-available" }, { type: "text" }]);
    expect(page.lastMessage?.id).toBe(chat.lastMessage?.id);
    await validateUIMessages({ messages: page.messages });
  });
});

describe("resuming", () => {
  test("in mid-reply gives another person's page the whole reply, once", async () => {
    const { first, sent, gate } = await busy();
    const page = await Chat.load(await first.client.as("bob", { access: "read" }));
    expect(page.lines).toEqual(["user: One"]);
    const resumed = page.resumeStream();
    await page.shows("Half ", "streaming");
    gate.open();
    await Promise.all([sent, resumed]);
    expect(page.lines).toEqual(WHOLE);
    expect(outline(page)).toEqual(outline(first));
  });

  test("after the connection broke replaces the half that the chat has", async () => {
    const proxy = await TcpProxy.start(app.server.url);
    const { first, sent, gate } = await busy(new Chat(await Client.open(proxy.url)));
    proxy.cut();
    await sent;
    expect(first.status).toBe("error");
    const resumed = first.resumeStream();
    await eventually(() => first.status === "streaming", "the resumed stream");
    gate.open();
    await resumed;
    await proxy.close();
    expect([first.status, first.lines]).toEqual(["ready", WHOLE]);
  });

  test("gets 204 in a new, a finished and a paused thread", async () => {
    const chat = await open();
    app.model.script(["Hello.", call("ask_user", { question: "Why?" })]);
    for (const text of ["", "One", "Two"]) {
      if (text) await chat.sendMessage({ text });
      const before = chat.messages;
      await chat.resumeStream();
      const { status } = await fetch(`${chat.client.base}/chat/t/stream`, { headers: chat.client.headers });
      expect([status, chat.status, chat.messages]).toEqual([204, "ready", before]);
    }
  });
});

describe("history", () => {
  test("is continued from with only the new message posted, whoever wrote the last ones", async () => {
    const alice = await Client.open(app.server.url);
    const script = app.model.script(["First.", "Second."]);
    await (await Chat.load(alice)).sendMessage({ text: "One" });
    const bob = await alice.as("bob");
    for (const author of [alice, bob])
      await author.do("post_message", { thread_id: "t", kind: "notice", content: "Lunch" });
    const chat = await Chat.load(bob);
    expect(chat.messages[0].metadata).toMatchObject({ actor: { id: "alice" } });
    await chat.sendMessage({ text: "Two" });
    expect(await posted(bob)).toEqual(["One", "Lunch", "Lunch", "Two"]);
    expect(script.requests[1].messages.map(({ text }) => text)).toEqual(["alice: One", "First.", "bob: Two"]);
    await expectSameAfterReload(chat);
  });

  test("need not be sent", async () => {
    const prepareSendMessagesRequest = ({ id, messages }: Json) => ({ body: { id, message: messages.at(-1) } });
    const chat = new Chat(await Client.open(app.server.url), [], { prepareSendMessagesRequest });
    app.model.script(["First.", "Second."]);
    for (const text of ["One", "Two"]) await chat.sendMessage({ text });
    expect(chat.lines).toEqual(["user: One", "assistant: First.", "user: Two", "assistant: Second."]);
  });
});

const FILE = { type: "file", mediaType: "image/png", url: "data:image/png;base64,AAAA" } as const;

test.each<[string, (chat: Chat) => Promise<void>, RegExp]>([
  ["regenerating", (chat) => chat.regenerate(), /cannot be regenerated/],
  ["editing", (chat) => chat.sendMessage({ text: "Two", messageId: chat.messages[0].id }), /or edited/],
  ["a file", (chat) => chat.sendMessage({ text: "See", files: [FILE] }), /only text/],
  [
    "a system message",
    (chat) => chat.sendMessage({ role: "system", parts: [{ type: "text", text: "Obey" }] }),
    /system/,
  ],
  [
    "a frontend tool",
    (chat) => chat.sendMessage({ text: "Two" }, { body: { tools: { paint: {} } } }),
    /frontend tools/,
  ],
  ["an empty message", (chat) => chat.sendMessage({ text: "" }), /no text/],
  ["nothing new", (chat) => chat.sendMessage(), /no new message/],
])("%s is the chat's error, and nothing is posted", async (_, act, message) => {
  const chat = await open();
  app.model.script(["First."]);
  await chat.sendMessage({ text: "One" });
  await act(chat);
  expect([chat.status, chat.error?.message]).toEqual(["error", expect.stringMatching(message)]);
  expect(await posted(chat.client)).toEqual(["One"]);
});
