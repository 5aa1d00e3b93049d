import { describe, expect, test } from "vitest";
import { call, PROVIDERS } from "../../support/model.ts";
import { ask, useRig } from "./rig.ts";

const create = (id: string, callId?: string) =>
  call("create_artifact", { artifact_id: id, kind: "doc", data: { text: `日本 🚀 ${id}` } }, callId);
const chunk = (delta: object, finish_reason?: string) => ({
  raw: `data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`,
});

describe.each(PROVIDERS)("%s", (provider) => {
  const rig = useRig(provider);

  test("parallel calls are all made and answered", async () => {
    const chat = await rig.chat([["On it.", create("a"), create("b")]]);
    await chat.turn();
    expect(await chat.client.get("artifacts")).toMatchObject([{ id: "a" }, { id: "b" }]);
    expect(await chat.said()).toEqual(["On it.", "Done."]);
  });

  test.each(["", "{}"])("the arguments %j are a call with none", async (args) => {
    const chat = await rig.chat([call("list_artifacts", args)]);
    await chat.turn();
    expect(await chat.statuses()).toEqual(["ok"]);
  });

  test("a call id that comes again is replaced", async () => {
    const chat = await rig.chat([create("a", "call_0"), create("b", "call_0")]);
    expect(await chat.turn()).toMatchObject({ status: "completed" });
    expect(new Set((await chat.events("tool_called")).map((called) => called.tool_call_id)).size).toBe(2);
  });

  test("a call by a name that providers refuse goes back under one that they take", async () => {
    const chat = await rig.chat([call("functions.list artifacts")]);
    expect(await chat.turn()).toMatchObject({ status: "completed" });
    expect(JSON.stringify(chat.requests[1].body.messages)).toContain('"name":"functions_list_artifacts"');
  });

  test.each([
    ["nothing", []],
    ["only white space", ["\n\n"]],
  ])("a reply of %s posts no message and leaves a history that is accepted", async (_, steps) => {
    const chat = await rig.chat([steps]);
    expect([await chat.turn(), await chat.turn()]).toMatchObject([{ status: "completed" }, { status: "completed" }]);
    expect(await chat.said()).toEqual(["Done."]);
  });

  test("a NUL in a reply is stored and read back", async () => {
    const chat = await rig.chat(["a\0b"]);
    await chat.turn();
    await chat.turn();
    expect(await chat.said()).toEqual(["a\0b", "Done."]);
    expect(chat.requests[1].messages[1].text).toBe("a\0b");
  });

  test("429 and 5xx are retried, no sooner than the provider asks", async () => {
    const times: number[] = [];
    const timed = (status: number, headers?: Record<string, string>) => () => {
      times.push(performance.now());
      return { status, headers };
    };
    const chat = await rig.chat([timed(429, { "retry-after": "1" }), timed(503), "At last."]);
    expect(await chat.turn()).toMatchObject({ status: "completed", usage: { requests: 1 } });
    expect(await chat.said()).toEqual(["At last."]);
    expect(times[1] - times[0]).toBeGreaterThan(950);
  });
});

describe("servers that speak OpenAI's format in their own way", () => {
  const rig = useRig("openai");
  const both = [create("a"), create("b")];
  const args = (id: string) => JSON.stringify(create(id).args);
  const delta = (index: number, piece: object, id?: string) => chunk({ tool_calls: [{ index, id, function: piece }] });
  const name = "create_artifact";

  test.each([
    ["with the finish reason stop", { steps: both, finish: "stop" }],
    ["with no index", { steps: both, index: "missing" }],
    ["all at index 0", { steps: both, index: "zero" }],
    ["with empty ids", [create("a", ""), create("b", "")]],
    ["with empty ids, all at index 0", { steps: [create("a", ""), create("b", "")], index: "zero" }],
    ["with arguments as objects", both.map((one, at) => delta(at, { name, arguments: one.args }, `c${at}`))],
    [
      "whose pieces take turns",
      [
        delta(0, { name, arguments: args("a").slice(0, 9) }, "c0"),
        delta(1, { name, arguments: args("b").slice(0, 9) }, "c1"),
        delta(0, { arguments: args("a").slice(9) }),
        delta(1, { arguments: args("b").slice(9) }),
      ],
    ],
    ["with no closing [DONE]", [...both, chunk({}, "tool_calls"), { cut: "end" }]],
    ["between comments", [{ raw: ": working\n\n" }, both[0], { raw: ": working\n\n" }, both[1]]],
  ])("have their calls made: %s", async (_, reply) => {
    const chat = await rig.chat([reply]);
    expect(await chat.turn()).toMatchObject({ status: "completed" });
    expect(await chat.client.get("artifacts")).toMatchObject([
      { data: { text: "日本 🚀 a" } },
      { data: { text: "日本 🚀 b" } },
    ]);
  });

  test("get their reasoning back beside the calls that it led to", async () => {
    const chat = await rig.chat([[{ thinking: "Look " }, { thinking: "first." }, call("list_artifacts")]]);
    await chat.turn();
    expect(chat.requests[1].body.messages.at(-2)).toMatchObject({ reasoning_content: "Look first." });
    expect(await chat.said()).toEqual(["Done."]);
  });

  test("get their encrypted reasoning back as it came", async () => {
    const chat = await rig.chat([[{ redacted: "b3BhcXVl" }, call("list_artifacts")]]);
    await chat.turn();
    expect(chat.requests[1].body.messages.at(-2).reasoning_details).toEqual([
      { type: "reasoning.encrypted", data: "b3BhcXVl" },
    ]);
  });
});

describe("Anthropic's thinking", () => {
  const rig = useRig("anthropic");
  const thought = (thinking: string, signature: string) => ({ type: "thinking", thinking, signature });

  test("goes back with its signature, also after a pause, and is in no event", async () => {
    const chat = await rig.chat([[{ thinking: "Better " }, { thinking: "ask.", signature: "c2ln" }, ask()]]);
    await chat.pause();
    await chat.turn("Blue");
    expect(chat.requests[1].body.messages[1].content).toMatchObject([thought("Better ask.", "c2ln"), { id: "q" }]);
    expect(JSON.stringify(await chat.client.get("events"))).not.toContain("Better");
  });

  test("goes back with its signature when its text is left out", async () => {
    const chat = await rig.chat([[{ thinking: "", signature: "c2ln" }, call("list_artifacts")]]);
    await chat.turn();
    expect(chat.requests[1].body.messages[1].content).toMatchObject([thought("", "c2ln"), { type: "tool_use" }]);
  });

  test("goes back as it came when it is redacted", async () => {
    const chat = await rig.chat([[{ redacted: "b3BhcXVl" }, call("list_artifacts")]]);
    await chat.turn();
    expect(chat.requests[1].body.messages[1].content).toMatchObject([
      { type: "redacted_thinking", data: "b3BhcXVl" },
      { type: "tool_use" },
    ]);
  });

  test("is left out once the provider says that what came before it has changed", async () => {
    const message = "Invalid `signature` in `thinking` block. The block is bound to a different conversation.";
    const thinkAndCreate = (signature: string, id: string) => [{ thinking: "Hm.", signature }, create(id)];
    const chat = await rig.chat([thinkAndCreate("c2ln", "a"), { status: 400, message }, thinkAndCreate("bmV3", "b")]);
    expect(await chat.turn()).toMatchObject({ status: "completed" });
    const signatures = chat.requests.map(({ body }) => JSON.stringify(body).match(/c2ln|bmV3/g));
    expect(signatures).toEqual([null, ["c2ln"], null, ["bmV3"]]);
  });

  test("is not sent to another model", async () => {
    const chat = await rig.chat([[{ thinking: "Hm.", signature: "c2ln" }, call("list_artifacts")]]);
    await chat.turn();
    await rig.restart({ args: ["--model", "anthropic:another"] });
    await chat.turn();
    expect(chat.requests.slice(1).map(({ body }) => [body.model, JSON.stringify(body).includes("c2ln")])).toEqual([
      ["scripted", true],
      ["another", false],
    ]);
  });
});

describe("Anthropic", () => {
  const rig = useRig("anthropic");

  test("gets call ids that it takes, and a mark up to which to cache", async () => {
    const chat = await rig.chat([call("list_artifacts", {}, "functions.list:0")]);
    await chat.turn();
    const { messages, body } = chat.requests[1];
    expect(messages.at(-1)?.answers).toMatch(/^[\w-]+$/);
    expect(body.messages.at(-1).content.at(-1).cache_control).toEqual({ type: "ephemeral" });
  });
});

describe("a model in OpenAI's format", () => {
  const rig = useRig();
  const use = (model: string, query = "") =>
    rig.restart({ config: `[agent]\nprovider = "openai"\nmodel = "${model}"\nbase_url = "${rig.model.url}${query}"` });

  test("keeps a name that ends like a reasoning effort, and the query of its URL", async () => {
    await use("qwen3-max", "?api-version=1");
    const chat = await rig.chat();
    await chat.turn();
    expect(chat.requests).toMatchObject([{ url: "/v1/chat/completions?api-version=1", body: { model: "qwen3-max" } }]);
    expect(chat.requests[0].body).not.toHaveProperty("reasoning_effort");
  });

  test("has its prompt cached if it is one of OpenAI's", async () => {
    await use("gpt-5.6");
    const chat = await rig.chat();
    await chat.turn();
    expect(chat.requests[0].body.prompt_cache_key).toBe("artifactr");
  });

  test("gets no person's message straight after a result if it is Mistral's", async () => {
    await use("devstral-small");
    const chat = await rig.chat([call("list_artifacts"), { status: 400 }]);
    await chat.turn();
    await chat.turn();
    expect(chat.requests[2].messages.map(({ role }) => role).slice(-3)).toEqual(["tool", "assistant", "user"]);
  });
});

describe("ollama", () => {
  const rig = useRig();

  test("is asked in OpenAI's format, needs no key, and gets the reasoning effort", async () => {
    const config = `[agent]\nprovider = "ollama"\nmodel = "qwen3:4b"\nbase_url = "${rig.model.url}"\nreasoning_effort = "low"`;
    await rig.restart({ config });
    const chat = await rig.chat();
    expect(await chat.turn()).toMatchObject({ status: "completed" });
    expect(chat.requests).toMatchObject([{ provider: "openai", body: { model: "qwen3:4b", reasoning_effort: "low" } }]);
  });
});
