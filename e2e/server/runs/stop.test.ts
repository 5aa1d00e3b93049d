import { describe, expect, test } from "vitest";
import { Client, eventually } from "../../support/client.ts";
import { call, Gate } from "../../support/model.ts";
import { ask, refund, useRig } from "./rig.ts";

describe("stop_run", () => {
  const rig = useRig();

  test("from another tab ends the run and the model request, and keeps what was said", async () => {
    const { chat, run_id, socket } = await rig.midReply();
    (await chat.client.socket()).command({ type: "stop_run", run_id });
    expect((await socket.until("run_ended")).at(-1)).toMatchObject({ event: { run_id, status: "stopped" } });
    await chat.requests[0].closed;
    expect(await chat.said()).toEqual(["So far"]);
    await chat.turn("Again");
    expect(chat.history()).toEqual(["user> alice: Start", "assistant> So far", "user> alice: Again"]);
  });

  test("ends a paused run, whose calls are then not made and have results in the next request", async () => {
    const chat = await rig.chat([[ask(), refund()]]);
    const { run_id } = await chat.pause();
    await chat.client.do("stop_run", { run_id });
    expect(await chat.client.get(`runs/${run_id}`)).toMatchObject({ status: "stopped" });
    const late = await chat.client.send({ type: "answer_deferred", run_id, tool_call_id: "r", approved: true });
    expect(late.rejection.type).toBe("invalid_state");
    const next = await chat.turn();
    expect(next.status).toBe("completed");
    expect(next.run_id).not.toBe(run_id);
    expect(chat.requests[1].messages.map(({ answers }) => answers).filter(Boolean)).toEqual(["q", "r"]);
    expect(rig.tools.calls).toEqual([]);
  });

  test("during a tool call skips the calls after it, and the next request pairs each with a result", async () => {
    const gate = new Gate();
    rig.tools.gate = gate;
    const create = call("create_artifact", { kind: "doc", data: {} });
    const chat = await rig.chat([[call("shop__stock", { item: "tea" }), create]]);
    const { run_id } = await chat.post();
    await gate.reached;
    await chat.client.do("stop_run", { run_id });
    gate.open();
    expect(await chat.turn()).toMatchObject({ status: "completed" });
    const interrupted = expect.stringMatching(/^tool> .*interrupted/);
    expect(chat.history()?.slice(2)).toEqual([interrupted, interrupted, "user> alice: Go"]);
    expect(await chat.client.get("artifacts")).toEqual([]);
  });

  test("hands the thread to the message that waits", async () => {
    const { chat, run_id } = await rig.midReply();
    await (await chat.as("bob")).post("My turn");
    await chat.client.do("stop_run", { run_id });
    expect(await chat.events("run_ended", 2)).toMatchObject([{ status: "stopped" }, { status: "completed" }]);
    expect(chat.requests[1].last).toBe("bob: My turn");
  });

  test.each([
    { user: "alice", access: "propose", status: "stopped" },
    { user: "bob", access: "write", status: "stopped" },
    { user: "bob", access: "propose", status: "running" },
    { user: "alice", access: "read", status: "running" },
  ])("by $user with $access access leaves alice's run $status", async ({ user, access, status }) => {
    const { chat, gate, run_id } = await rig.midReply();
    const result = await (await chat.client.as(user, { access })).send({ type: "stop_run", run_id });
    expect(result.rejection?.type).toBe(status === "running" ? "forbidden" : undefined);
    expect(await chat.client.get(`runs/${run_id}`)).toMatchObject({ status });
    gate.open();
  });

  test("of a run that has ended is refused and stops no other", async () => {
    const gate = new Gate();
    const chat = await rig.chat(["One", [gate, "Two"]]);
    const { run_id } = await chat.turn();
    await chat.post();
    expect(await chat.client.send({ type: "stop_run", run_id })).toMatchObject({ rejection: { type: "not_found" } });
    gate.open();
    expect(await chat.events("run_ended", 2)).toMatchObject([{ status: "completed" }, { status: "completed" }]);
  });

  test("overtakes the slow commands sent before it on its socket", async () => {
    const { chat, run_id, socket } = await rig.midReply();
    await chat.create(`<0>${"filler ".repeat(150_000)}`);
    const edits = 100;
    for (let n = 0; n < edits; n++) {
      const patch = { kind: "text_edits", field: "text", edits: [{ old: `<${n}>`, new: `<${n + 1}>` }] };
      socket.command({ type: "edit_artifact", artifact_id: "a", base_version: n + 1, patch });
    }
    socket.command({ type: "stop_run", run_id });
    const before = await socket.until("run_ended");
    expect(before.filter((frame) => frame.event?.type === "artifact_changed").length).toBeLessThan(edits);
    await socket.until((frame) => frame.outcome?.version === edits + 1);
  });
});

describe("stop_run at a low rate limit", () => {
  const rig = useRig("openai", "[limits]\ncommands_per_second = 3");

  test("is taken from a sender whose other commands are refused", async () => {
    const { chat, run_id } = await rig.midReply();
    const send = (command: unknown) =>
      chat.client.request("commands", {
        method: "POST",
        body: JSON.stringify({ command_id: crypto.randomUUID(), command }),
      });
    const burst = () => Promise.all(Array.from({ length: 8 }, () => send({ type: "create_thread" })));
    await eventually(async () => (await burst()).some(({ status }) => status === 429), "the rate limit");
    expect(await send({ type: "stop_run", run_id })).toMatchObject({ status: 200, body: { ok: true } });
  });

  test("counts like any command when there is nothing to stop", async () => {
    const client = await Client.open(rig.server.url, "bob");
    const stops = Array.from({ length: 40 }, () => client.send({ type: "stop_run", run_id: "none" }));
    expect(JSON.stringify(await Promise.all(stops))).toContain("rate_limited");
  });
});
