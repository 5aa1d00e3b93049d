import { describe, expect, test } from "vitest";
import { call, Gate, PROVIDERS } from "../../support/model.ts";
import { ask, live, streamed, useRig } from "./rig.ts";

describe.each(PROVIDERS)("live output from %s", (provider) => {
  const rig = useRig(provider);

  test("streams thinking, text and tool arguments as parts, each ended before the run is", async () => {
    const gate = new Gate();
    const steps = [{ thinking: "Hm.", signature: "c2ln" }, "Let me look.", call("list_artifacts", { limit: 5 }), gate];
    const chat = await rig.chat([steps, "Empty."]);
    const socket = await chat.client.socket();
    await socket.until("replay_complete");
    await chat.post();
    await socket.until(() => streamed(socket.frames, "tool_args_delta") === '{"limit":5}');
    expect(streamed(socket.frames, "thinking_delta")).toBe("Hm.");
    expect(streamed(socket.frames)).toBe("Let me look.");

    gate.open();
    await socket.until("run_ended");
    expect(socket.frames.at(-1).event.type).toBe("run_ended");
    expect(live(socket.frames, "part_started")).toMatchObject([
      { part: 0, part_kind: "thinking" },
      { part: 1, part_kind: "text" },
      { part: 2, part_kind: "tool_call", tool_name: "list_artifacts" },
      { part: 3, part_kind: "text" },
    ]);
    expect(live(socket.frames, "part_ended").map(({ part }) => part)).toEqual([0, 1, 2, 3]);
    expect((await chat.events("message_posted")).map(({ part }) => part)).toEqual([null, 1, 3]);
  });
});

describe("a viewer", () => {
  const rig = useRig("openai", "[limits]\noutbox_bytes = 65536");

  test("who joins after 5,000 deltas gets the text so far as one, and the whole text once", async () => {
    const words = Array.from({ length: 5000 }, (_, n) => `${n}🚀 `);
    const [gate, soFar] = [new Gate(), words.join("")];
    const chat = await rig.chat([[...words, gate, "The end."]]);
    const early = await chat.client.socket();
    const { run_id } = await chat.post();
    await early.until((frame) => frame.event?.delta?.endsWith("4999🚀 "));

    const late = await chat.client.socket({ from_head: true });
    const [welcome] = await late.until("text_delta");
    expect(welcome.active_runs).toEqual([{ run_id, thread_id: "t" }]);
    gate.open();
    await Promise.all([early.until("run_ended"), late.until("run_ended")]);
    expect(live(late.frames, "text_delta")).toMatchObject([
      { delta: soFar, offset: 0 },
      { delta: "The end.", offset: soFar.length },
    ]);
    expect(streamed(early.frames)).toBe(`${soFar}The end.`);
  });

  test("who joins after the run gets its message and no live frame", async () => {
    const chat = await rig.chat();
    await chat.turn();
    const socket = await chat.client.socket();
    await socket.until("replay_complete");
    socket.put({ type: "ping" });
    await socket.until("pong");
    expect(socket.frames[0].active_runs).toEqual([]);
    expect(socket.frames.filter((frame) => frame.type === "live")).toEqual([]);
    expect(socket.frames.map((frame) => frame.event?.content)).toContain("Done.");
  });

  test("sees a resumed run stream as it did before the pause, under new part numbers", async () => {
    const gate = new Gate();
    const chat = await rig.chat([
      ["Before.", ask()],
      ["After", gate, "."],
    ]);
    const socket = await chat.client.socket();
    await socket.until("replay_complete");
    await chat.pause();
    expect(streamed(await socket.until("run_paused"))).toBe("Before.");
    await chat.post("Blue");
    const late = await chat.client.socket({ from_head: true });
    for (const viewer of [socket, late]) {
      expect(live(await viewer.until("text_delta"), "text_delta")).toMatchObject([{ part: 2, delta: "After" }]);
    }
    gate.open();
    expect(streamed(await socket.until("run_ended"))).toBe(".");
  });

  test("of other threads gets a run's output only after watch_run, which a reader may send", async () => {
    const { chat, gate, run_id } = await rig.midReply();
    const reader = await chat.client.as("bob", { access: "read" });
    const socket = await reader.socket({ threads: ["other"] });
    await socket.until("replay_complete");
    socket.command({ type: "watch_run", run_id });
    expect(await socket.until("command_result")).toMatchObject([{ ok: true }]);
    expect(streamed(await socket.until("text_delta"))).toBe("So far");
    gate.open();
    expect(streamed(await socket.until("part_ended"))).toBe(", so good.");
  });

  test("who watches a run that it already follows gets its text once", async () => {
    const { gate, run_id, socket } = await rig.midReply();
    socket.command({ type: "watch_run", run_id });
    await socket.until("command_result");
    gate.open();
    await socket.until("run_ended");
    expect(streamed(socket.frames)).toBe("So far, so good.");
  });

  test("cannot watch over REST, nor from another tenant", async () => {
    const { chat, gate, run_id } = await rig.midReply();
    expect((await chat.client.send({ type: "watch_run", run_id })).rejection.type).toBe("invalid_state");
    const stranger = await (await chat.client.as("eve", { tenant: "other" })).socket();
    stranger.command({ type: "watch_run", run_id });
    expect((await stranger.until("command_result")).at(-1).rejection.type).toBe("not_found");
    gate.open();
  });

  test("who reads nothing during live output far larger than its outbox loses no event", async () => {
    const thinking = Array(30).fill({ thinking: "hmm ".repeat(25_000) });
    const chat = await rig.chat(Array(4).fill([...thinking, "Yes."]));
    const socket = await chat.client.socket();
    await socket.until("replay_complete");
    socket.raw.pause();
    for (let n = 0; n < 4; n++) await chat.turn();
    socket.raw.resume();
    const log = await chat.client.get("events");
    await socket.until((frame) => frame.seq === log.length);
    expect(socket.frames.filter((frame) => frame.type === "event")).toEqual(log);
    expect(streamed(socket.frames)).toBe("Yes.".repeat(4));
  });
});
