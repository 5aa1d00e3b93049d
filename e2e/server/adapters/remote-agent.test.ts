import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { RunAgentInputSchema } from "@ag-ui/core/schemas";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Client, eventually, type Json } from "../../support/client.ts";
import { Server } from "../../support/server.ts";
import { appendTo, eventsOf, replies, stop, streamed, viewerOf } from "./support.ts";

/** One request to the remote agent, which the test answers. */
class Turn {
  constructor(
    readonly input: Json,
    readonly headers: IncomingHttpHeaders,
    readonly response: ServerResponse,
  ) {}

  /** Sends events, or a string as an event's data. */
  send(...events: Json[]): ServerResponse {
    if (!this.response.headersSent) {
      this.response.writeHead(200, { "content-type": "text/event-stream; charset=utf-8" });
      events.unshift({ type: "RUN_STARTED", threadId: this.input.threadId, runId: this.input.runId });
    }
    const data = events.flat().map((event) => (typeof event === "string" ? event : JSON.stringify(event)));
    this.response.write(data.map((line) => `data: ${line}\n\n`).join(""));
    return this.response;
  }

  finish(...events: Json[]): void {
    this.send(...events, { type: "RUN_FINISHED" }).end();
  }

  interrupt(events: Json[], ...interrupts: Json[]): void {
    this.send(...events, { type: "RUN_FINISHED", outcome: { type: "interrupt", interrupts } }).end();
  }

  /** The history, as role and content or tool names. */
  get lines(): string[] {
    const said = ({ content, toolCalls }: Json) => content || toolCalls.map((call: Json) => call.function.name);
    return this.input.messages.map((message: Json) => `${message.role}: ${said(message)}`);
  }
}

const text = (delta: string, messageId = delta) => [
  { type: "TEXT_MESSAGE_START", messageId, role: "assistant" },
  { type: "TEXT_MESSAGE_CONTENT", messageId, delta },
  { type: "TEXT_MESSAGE_END", messageId },
];
const tool = (toolCallName: string, args: Json = {}, toolCallId = toolCallName) => [
  { type: "TOOL_CALL_START", toolCallId, toolCallName },
  { type: "TOOL_CALL_ARGS", toolCallId, delta: JSON.stringify(args) },
  { type: "TOOL_CALL_END", toolCallId },
];
const result = (toolCallId: string, content: string) => ({
  type: "TOOL_CALL_RESULT",
  messageId: "r",
  toolCallId,
  content,
});

const turns: Turn[] = [];
const remote = createServer(async (request, response) => {
  turns.push(new Turn(await json(request), request.headers, response));
});
const serve = (port: number, more = "") =>
  Server.start({ config: `[agent]\nprovider = "ag-ui"\nbase_url = "http://127.0.0.1:${port}/run"\n${more}` });
const port = () => (remote.address() as AddressInfo).port;
let server: Server;

beforeAll(async () => {
  await once(remote.listen(0, "127.0.0.1"), "listening");
  server = await serve(port(), 'api_key = "agent-key"\ninstructions = "Be brief."\nmax_retries = 1');
});
afterAll(() => {
  remote.close().closeAllConnections();
  return server.dispose();
});

/** A new workspace's thread `t`, in which Alice has said "One". */
async function begin(claims: Json = {}, url = server.url) {
  const alice = await Client.open(url, "alice", claims);
  await alice.do("create_thread", { thread_id: "t" });
  const viewer = await viewerOf(alice);
  const say = (content: string) => alice.do("post_message", { thread_id: "t", content });
  await say("One");
  /** The next request, which must be valid AG-UI. */
  const next = async () => {
    const find = () => turns.findIndex(({ input }) => input.forwardedProps.workspace_id === alice.workspace) + 1;
    const [turn] = turns.splice((await eventually(find, "a request to the agent")) - 1, 1);
    RunAgentInputSchema.parse(turn.input);
    return turn;
  };
  const until = async (type: string) => (await viewer.until(type)).at(-1).event;
  const answer = async (fields: Json) => {
    const { run_id, requests } = await until("run_paused");
    await alice.do("answer_deferred", { run_id, tool_call_id: requests[0].tool_call_id, ...fields });
    return requests;
  };
  return { alice, viewer, say, next, until, answer };
}

describe("the agent is sent", () => {
  test("its key, its instructions, the tools, and whom it acts for", async () => {
    const { alice, next } = await begin();
    const [turn, elsewhere] = [await next(), await (await begin()).next()];
    const { tools, context, forwardedProps, threadId } = turn.input;
    expect(turn.headers.authorization).toBe("Bearer agent-key");
    expect(tools.map(({ name }: Json) => name)).toEqual(expect.arrayContaining(["edit_text", "ask_user"]));
    expect(context).toEqual([
      { description: "instructions", value: "Be brief." },
      { description: "workspace", value: expect.stringContaining("A Markdown document.") },
    ]);
    expect(forwardedProps).toMatchObject({ tenant: "acme", workspace_id: alice.workspace, thread_id: "t" });
    expect(forwardedProps).toMatchObject({ access: "write", actor: { on_behalf_of: { id: "alice" } } });
    expect(threadId).not.toBe(elsewhere.input.threadId);
  });

  test("the history with lasting ids, and notes on what others changed", async () => {
    const { alice, say, next, until } = await begin();
    (await next()).finish(tool("create_artifact", { artifact_id: "d", kind: "doc", data: { text: "A" } }));
    const second = await next();
    second.finish(text("Made."));
    await until("run_ended");
    const edit = { artifact_id: "d", base_version: 1, patch: appendTo("A", "B"), summary: "Add B" };
    await (await alice.as("bob")).do("edit_artifact", edit);
    await say("Two");
    const third = await next();
    expect(third.lines).toEqual([
      "user: alice: One",
      "assistant: create_artifact",
      "tool: Artifact `d` is at version 1.",
      "assistant: Made.",
      expect.stringMatching(/^user: \[Workspace notes.*bob changed it: "Add B"/s),
      "user: alice: Two",
    ]);
    expect(third.input.messages.slice(0, 3)).toEqual(second.input.messages);
    expect(third.input.threadId).toBe(second.input.threadId);
  });
});

describe("the agent's", () => {
  test("output is live, in either of AG-UI's forms, and its text is stored", async () => {
    const { viewer, next, until } = await begin();
    const turn = await next();
    turn.send(
      { type: "STATE_SNAPSHOT", snapshot: { own: true } },
      { type: "REASONING_MESSAGE_CHUNK", messageId: "r", delta: "Hmm." },
      { type: "CUSTOM", name: "progress", value: { done: 1 } },
      text("First."),
    );
    expect(await until("app_live")).toMatchObject({ name: "progress", data: { done: 1 } });
    turn.send(
      { type: "TEXT_MESSAGE_CHUNK", messageId: "b", delta: "Sec" },
      { type: "TEXT_MESSAGE_CHUNK", delta: "ond." },
    );
    turn.send({ type: "RUN_FINISHED", usage: [{ inputTokens: 7, outputTokens: 3 }] }).end();
    expect(await until("run_ended")).toMatchObject({
      status: "completed",
      usage: { input_tokens: 7, output_tokens: 3 },
    });
    expect([streamed(viewer.frames, "thinking_delta"), streamed(viewer.frames)]).toEqual(["Hmm.", "First.Second."]);
    expect(replies(viewer.frames)).toEqual(["First.", "Second."]);
  });

  test.each([
    ["write", { kind: "doc", data: {} }, /is at version 1/, 1],
    ["propose", { kind: "doc", data: {} }, /this is proposal/, 0],
    ["write", { kind: "plan", data: {} }, /this is proposal/, 0],
    ["write", { kind: "doc", data: { text: 1 } }, /^tool: validation_failed/, 0],
  ])("calls follow the usual rules: with %s access, creating %j", async (access, args, told, made) => {
    const { alice, next } = await begin({ access });
    (await next()).finish(tool("create_artifact", args));
    expect((await next()).lines.at(-1)).toMatch(told);
    expect(await alice.get("artifacts")).toHaveLength(made);
  });

  test("own calls are logged and remembered, and need no second request", async () => {
    const { viewer, say, next, until } = await begin();
    (await next()).finish(tool("weather", { city: "Oslo" }), result("weather", "Rain"), text("It rains."));
    expect((await until("run_ended")).status).toBe("completed");
    expect(eventsOf(viewer.frames, "tool_returned")).toMatchObject([{ tool_name: "weather", summary: "Rain" }]);
    await say("Two");
    expect((await next()).lines).toEqual([
      "user: alice: One",
      "assistant: weather",
      "tool: Rain",
      "assistant: It rains.",
      "user: alice: Two",
    ]);
  });
});

describe("an interrupt", () => {
  const APPROVAL = { id: "i", reason: "tool_call", toolCallId: "deploy" };
  const QUESTION = { id: "i", reason: "input_required", message: "How many?" };
  const approval = { kind: "approval", tool_name: "deploy", args: { to: "live" } };
  const question = { kind: "question", args: { question: "How many?" } };

  test.each([
    [APPROVAL, approval, { approved: true }, { approved: true }],
    [APPROVAL, approval, { approved: false }, { approved: false }],
    [APPROVAL, approval, { approved: false, answer: "Not today." }, { approved: false, reason: "Not today." }],
    [QUESTION, question, { answer: "3" }, "3"],
    [{ ...QUESTION, responseSchema: { type: "integer" } }, question, { answer: "3" }, 3],
    [{ ...QUESTION, responseSchema: { enum: ["1", "2"] } }, { args: { choices: ["1", "2"] } }, { answer: "2" }, "2"],
  ])("%j pauses as %j, and %j resumes it", async (interrupt, request, fields, payload) => {
    const { next, until, answer } = await begin();
    (await next()).interrupt(interrupt === APPROVAL ? tool("deploy", { to: "live" }) : text("Hmm."), interrupt);
    expect(await answer(fields)).toMatchObject([request]);
    const resumed = await next();
    expect(resumed.input.resume).toEqual([{ interruptId: "i", status: "resolved", payload }]);
    expect(resumed.lines).toEqual(["user: alice: One", expect.stringMatching(/^assistant/)]);
    resumed.finish(text("Done."));
    expect((await until("run_ended")).status).toBe("completed");
  });

  /** The request that carries an approval to the agent. */
  async function approved() {
    const thread = await begin();
    (await thread.next()).interrupt(tool("deploy"), APPROVAL);
    await thread.answer({ approved: true });
    return { ...thread, resumed: await thread.next() };
  }

  test("that was approved has the agent's own result in the history", async () => {
    const { resumed, say, next, until } = await approved();
    resumed.finish(result("deploy", "Build 7 is live"), text("Done."));
    await until("run_ended");
    await say("Two");
    expect((await next()).lines.slice(1, 4)).toEqual([
      "assistant: deploy",
      "tool: Build 7 is live",
      "assistant: Done.",
    ]);
  });

  test.each<[string, (turn: Turn, alice: Client) => unknown]>([
    ["breaks off", (turn) => turn.send().end()],
    ["is answered with 502", (turn) => turn.response.writeHead(502).end()],
    ["loses its connection", (turn) => turn.response.destroy()],
    ["is stopped", (_, alice) => stop(alice)],
    ["says nothing", (turn) => turn.finish(result("deploy", "Live"))],
  ])("is not approved a second time if the run then %s", async (_, end) => {
    const { alice, resumed, say, next, until } = await approved();
    await end(resumed, alice);
    await until("run_ended");
    await say("Two");
    const { input } = await next();
    expect(input.resume).toBeUndefined();
    expect(input.messages[2]).toMatchObject({ role: "tool", toolCallId: "deploy" });
  });

  test("is cancelled if the paused run is stopped", async () => {
    const { alice, say, next, until } = await begin();
    (await next()).interrupt(tool("deploy"), APPROVAL);
    await until("run_paused");
    await stop(alice);
    await say("Two");
    expect((await next()).input.resume).toEqual([{ interruptId: "i", status: "cancelled" }]);
  });
});

test("a stop ends the request and keeps the text", async () => {
  const { alice, viewer, next, until } = await begin();
  const closed = once((await next()).send(text("Half").slice(0, 2)), "close");
  await until("text_delta");
  await stop(alice);
  await closed;
  expect([(await until("run_ended")).status, replies(viewer.frames)]).toEqual(["stopped", ["Half"]]);
});

describe("the run fails with a reason when the agent", () => {
  const failed = (reason: string, error: RegExp) => ({ status: "failed", reason, error: expect.stringMatching(error) });
  const lost = { type: "TOOL_CALL_ARGS", toolCallId: "none", delta: "{}" };

  test.each<[string, (turn: Turn) => unknown, string, RegExp]>([
    ["reports an error", (turn) => turn.finish({ type: "RUN_ERROR", message: "no luck" }), "agent", /no luck/],
    ["refuses the key", (turn) => turn.response.writeHead(401).end("bad agent-key"), "configuration", /bad \[key\]/],
    ["answers with a page", (turn) => turn.response.end("<html>"), "provider", /not an event stream/],
    ["sends no JSON", (turn) => turn.finish("hello"), "provider", /not JSON/],
    ["sends no type", (turn) => turn.finish({ delta: "a" }), "provider", /no `type`/],
    ["sends text with no delta", (turn) => turn.finish({ type: "TEXT_MESSAGE_CONTENT" }), "provider", /no `delta`/],
    ["sends arguments of no call", (turn) => turn.finish(lost), "provider", /not started/],
    ["sends an interrupt that is no object", (turn) => turn.interrupt([], "why"), "provider", /no `id`/],
    ["ends its stream early", (turn) => turn.send(text("Half")).end(), "cut_short", /cut short/],
    ["never ends its text", (turn) => turn.send(text("x".repeat(5 << 20), "m")), "output_limit", /size limit/],
  ])("%s", async (_, misbehave, reason, error) => {
    const { next, until } = await begin();
    misbehave(await next());
    expect(await until("run_ended")).toMatchObject(failed(reason, error));
  });

  test("is still busy after a retry", async () => {
    const { next, until } = await begin();
    for (const attempt of ["first", "second"]) (await next()).response.writeHead(503).end(attempt);
    expect(await until("run_ended")).toMatchObject(failed("unreachable", /503.*second/));
  });

  test("stalls, before or after it starts to answer, or is down", async () => {
    const mute = createServer((_, response) => {
      if (requests++ > 0) response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
    });
    let requests = 0;
    await once(mute.listen(0, "127.0.0.1"), "listening");
    const impatient = await serve((mute.address() as AddressInfo).port, "stall_seconds = 1\nmax_retries = 0");
    try {
      const threads = await Promise.all([begin({}, impatient.url), begin({}, impatient.url)]);
      for (const { until } of threads)
        expect(await until("run_ended")).toMatchObject(failed("stalled", /nothing for 1s/));
      mute.close().closeAllConnections();
      await threads[0].say("Two");
      expect(await threads[0].until("run_ended")).toMatchObject(failed("unreachable", /cannot be reached/));
    } finally {
      await impatient.dispose();
    }
  });
});
