import { describe, expect, test } from "vitest";
import { call, type ModelRequest, PROVIDERS } from "../../support/model.ts";
import { read, useRig } from "./rig.ts";

/** `context_tokens`, at three bytes each. */
const BUDGET = 6000;
const bytes = ({ messages }: ModelRequest) => Buffer.byteLength(messages.map(({ text }) => text).join(""));

describe.each(PROVIDERS)("the context of %s", (provider) => {
  const rig = useRig(provider, `context_tokens = ${BUDGET / 3}`);

  test("holds the newest turns of a long thread, each call with its result", async () => {
    const chat = await rig.chat(
      Array(8)
        .fill([read(), "y".repeat(400)])
        .flat(),
    );
    await chat.create("z".repeat(600));
    for (let n = 0; n < 8; n++) expect(await chat.turn(`<${n}> ${"x".repeat(400)}`)).toMatchObject({ reason: null });
    expect(Math.max(...chat.requests.map(bytes))).toBeLessThanOrEqual(BUDGET);
    expect(chat.history()?.join()).toMatch(/<6>.*<7>/s);
    expect(chat.history()?.join()).not.toContain("<0>");
  });

  test("holds the start of a message that is too long for it", async () => {
    const chat = await rig.chat();
    await chat.turn(`Summarise: ${"語".repeat(BUDGET)}`);
    expect(bytes(chat.requests[0])).toBeLessThanOrEqual(BUDGET);
    expect(chat.requests[0].last).toMatch(/^alice: Summarise: 語.*left out/s);
  });
});

describe("a small context", () => {
  const rig = useRig("openai", `context_tokens = ${BUDGET / 3}`);

  test.each([
    ["", false],
    [", when change notes have come since", true],
  ])("keeps the prompt of a long turn%s", async (_, changes) => {
    const meanwhile = async () => {
      if (changes) await chat.edit("first", "second");
      return call("list_artifacts");
    };
    const chat = await rig.chat([read(), meanwhile, ...Array(8).fill(read())]);
    await chat.create(`first ${"z".repeat(1000)}`);
    await chat.turn(`The task ${"in detail ".repeat(200)}`);
    expect(chat.requests).toHaveLength(11);
    for (const request of chat.requests) {
      expect(bytes(request)).toBeLessThanOrEqual(BUDGET);
      expect(request.messages.map(({ text }) => text).join()).toContain("alice: The task");
    }
  });

  test("keeps a message that comes with long change notes", async () => {
    const chat = await rig.chat();
    await chat.create("<0>");
    await chat.client.do("set_focus", { thread_id: "t", artifact_ids: ["a"] });
    for (let n = 0; n < 8; n++) await chat.edit(`<${n}>`, `<${n + 1}>`, "s".repeat(450));
    await chat.turn("The task");
    expect(chat.requests[0].last).toContain("alice: The task");
  });

  test("keeps a message that follows a long one whose run failed", async () => {
    const chat = await rig.chat([{ status: 400 }]);
    await chat.turn("x".repeat(BUDGET - 100));
    await chat.turn("The task");
    expect(chat.requests[1].last).toContain("alice: The task");
  });

  test("gets a large artifact in parts that add up to the whole", async () => {
    const text = Array.from({ length: 700 }, (_, n) => `${n} 日本 🚀`).join("\n");
    const readOn = ({ last }: ModelRequest) => {
      const offset = /offset=(\d+)/.exec(last)?.[1];
      return offset ? call("read_artifact", { artifact_id: "a", version: 1, offset: Number(offset) }) : "Read.";
    };
    const chat = await rig.chat([read(), ...Array(30).fill(readOn)]);
    await chat.create(text);
    await chat.turn();
    const parts = chat.requests.slice(1).map(({ last }) => last.split("\n")[1]);
    expect(JSON.parse(parts.join("")).text).toBe(text);
    expect(Math.max(...chat.requests.map(bytes))).toBeLessThanOrEqual(BUDGET);
  });
});

describe("a context that is smaller than configured", () => {
  const rig = useRig();

  test("gets less history, until the provider accepts it", async () => {
    const strict = (request: ModelRequest) =>
      bytes(request) > BUDGET
        ? { status: 400, message: "This model's maximum context length is 2000 tokens" }
        : "Fits.";
    const chat = await rig.chat([...Array(4).fill("y".repeat(4000)), ...Array(6).fill(strict)]);
    for (let n = 0; n < 4; n++) await chat.turn();
    expect(await chat.turn("The last")).toMatchObject({ status: "completed" });
    expect(chat.requests.length).toBeGreaterThan(5);
    expect(chat.requests.at(-1)?.last).toBe("alice: The last");
  });
});
