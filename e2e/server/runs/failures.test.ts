import { describe, expect, test } from "vitest";
import { API_KEY, call, Gate, PROVIDERS } from "../../support/model.ts";
import { ask, useRig } from "./rig.ts";

const never = () => new Promise<never>(() => {});
const hangUp = () => Promise.reject(new Error("no answer"));

describe.each(PROVIDERS)("a run with %s fails, and the thread goes on", (provider) => {
  const rig = useRig(provider, "max_retries = 1");
  const twice = (reply: unknown) => [reply, reply];
  const error = JSON.stringify({ type: "error", error: { type: "overloaded_error", message: "Overloaded" } });
  const midError = { raw: `${provider === "anthropic" ? "event: error\n" : ""}data: ${error}\n\n` };
  const finish = provider === "openai" ? "length" : "max_tokens";

  test.each([
    ["a refused key", [{ status: 401, message: `Bad key ${API_KEY}` }], "configuration", /Bad key.*check the API key/],
    ["a wrong model name", [{ status: 404, message: "No such model" }], "configuration", /No such model.*agent\.model/],
    ["a refused request", [{ status: 400, message: "Unknown field" }], "provider", /400.*Unknown field/],
    ["a lasting 429", twice({ status: 429 }), "rate_limited", /try again later/],
    ["a lasting 500", twice({ status: 500 }), "unreachable", /500.*try again later/],
    ["a server that hangs up", twice(hangUp), "unreachable", /agent\.base_url/],
    ["a lasting error in the stream", twice(midError), "provider", /Overloaded/],
    ["a prompt too long at any size", Array(6).fill({ status: 413 }), "context_length", /agent\.context_tokens/],
  ])("after %s", async (_, replies, reason, remedy) => {
    const chat = await rig.chat(replies);
    expect(await chat.turn("One")).toMatchObject({ status: "failed", reason, error: expect.stringMatching(remedy) });
    expect(chat.requests).toHaveLength(replies.length);
    expect(await chat.turn("Two")).toMatchObject({ status: "completed" });
    expect(chat.history()).toEqual(["user> alice: One\n\nalice: Two"]);
    expect(JSON.stringify(await chat.client.get("events")) + rig.server.output).not.toContain(API_KEY);
  });

  const create = call("create_artifact", { kind: "doc", data: {} });
  test.each([
    ["ends early", ["Half", { cut: "end" }], "cut_short"],
    ["ends early after a tool call", ["Half", create, { cut: "end" }], "cut_short"],
    ["loses its connection", ["Half", { cut: "reset" }], "cut_short"],
    ["reports an error", ["Half", midError], "provider"],
    ["reaches the output limit", { steps: ["Half", create], finish }, "output_limit"],
  ])("keeping its text and making no call, when the stream %s", async (_, reply, reason) => {
    const chat = await rig.chat([reply]);
    expect(await chat.turn()).toMatchObject({ status: "failed", reason });
    expect(await chat.events("tool_called")).toEqual([]);
    await chat.turn("Go on");
    expect(await chat.said()).toEqual(["Half", "Done."]);
    expect(chat.history()).toEqual(["user> alice: Go", "assistant> Half", "user> alice: Go on"]);
  });

  test("with no part of the key shown, though a long error is cut in the middle of it", async () => {
    const chat = await rig.chat([{ status: 401, message: "x".repeat(480) + API_KEY }]);
    expect((await chat.turn()).error).not.toContain(API_KEY.slice(0, 12));
  });

  test("handing the thread to the message that waits", async () => {
    const gate = new Gate();
    const chat = await rig.chat([["Half", gate, { cut: "end" }]]);
    await chat.post();
    await (await chat.as("bob")).post("Mine");
    gate.open();
    expect(await chat.events("run_ended", 2)).toMatchObject([{ status: "failed" }, { status: "completed" }]);
  });
});

describe.each(PROVIDERS)("a stream from %s that stalls", (provider) => {
  const rig = useRig(provider, "stall_seconds = 1");

  test("before its headers, or in mid-reply, fails the run and is closed", async () => {
    const chat = await rig.chat([never, ["Half", new Gate()]]);
    await chat.client.do("create_thread", { thread_id: "other" });
    await Promise.all([chat.post(), chat.post("Go", { thread_id: "other" })]);
    expect(await chat.events("run_ended", 2)).toMatchObject([{ reason: "stalled" }, { reason: "stalled" }]);
    await Promise.all(chat.requests.map((request) => request.closed));
  });
});

describe("the key", () => {
  const rig = useRig();
  const withKey = (line: string) => rig.model.config().replace(/api_key = .*/, line);

  test("that is missing fails the run with its variable's name, and the model is not asked", async () => {
    await rig.restart({ config: withKey('api_key_env = "MODEL_KEY"'), env: { MODEL_KEY: "" } });
    const chat = await rig.chat();
    expect(await chat.turn()).toMatchObject({ reason: "configuration", error: expect.stringContaining("MODEL_KEY") });
    expect(chat.requests).toEqual([]);
  });

  test.each([
    ["comes from the variable that is named", 'api_key_env = "MODEL_KEY"', "Bearer named"],
    ["in the provider's usual variable never goes to another server", "", "Bearer none"],
  ])("%s", async (_, line, authorization) => {
    await rig.restart({ config: withKey(line), env: { MODEL_KEY: "named\n", OPENAI_API_KEY: "usual" } });
    const chat = await rig.chat();
    await chat.turn();
    expect(chat.requests[0].headers).toMatchObject({ authorization });
  });

  test("in the base URL is shown nowhere when the server hangs up", async () => {
    await rig.restart({ config: rig.model.config("openai", "max_retries = 0").replace("//", "//me:hunter2@") });
    const ended = await (await rig.chat([hangUp])).turn();
    expect(ended.reason).toBe("unreachable");
    expect(ended.error + rig.server.output).not.toContain("hunter2");
  });
});

describe("a run's size", () => {
  const rig = useRig("openai", "max_requests = 3\n[limits]\nmax_bytes = 20000");
  const list = call("list_artifacts");

  test("is bounded in model requests, across pauses, and the next run starts afresh", async () => {
    const chat = await rig.chat([list, ask(), list, list, list]);
    await chat.pause();
    expect(await chat.turn()).toMatchObject({ reason: "step_limit", error: expect.stringContaining("3") });
    expect(chat.requests).toHaveLength(3);
    expect(await chat.turn()).toMatchObject({ status: "completed", usage: { requests: 3 } });
  });

  test("is bounded in bytes, however long the model goes on", async () => {
    const chat = await rig.chat([Array(500).fill("word ".repeat(200))]);
    expect(await chat.turn()).toMatchObject({ reason: "output_limit", error: expect.stringContaining("20000") });
    expect((await chat.said()).join("").length).toBeLessThanOrEqual(20_000);
  });
});

describe("a run's time", () => {
  const rig = useRig("openai", "run_seconds = 1");

  test("is bounded, and the model request is ended", async () => {
    const chat = await rig.chat([new Gate()]);
    expect(await chat.turn()).toMatchObject({ status: "failed", reason: "time_limit" });
    await Promise.all(chat.requests.map((request) => request.closed));
  });
});
