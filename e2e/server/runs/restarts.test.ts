import { describe, expect, test } from "vitest";
import { eventually } from "../../support/client.ts";
import { call, Gate } from "../../support/model.ts";
import { ask, edit, read, refund, useRig } from "./rig.ts";

describe("after kill -9", () => {
  describe("in mid-reply", () => {
    const rig = useRig("openai", "[limits]\nruns_per_tenant = 1");

    test("every message gets its turn: the run is abandoned with no further write, and those that waited run", async () => {
      const { chat, run_id, socket } = await rig.midReply();
      await (await chat.as("bob")).post("Mine");
      await chat.client.do("create_thread", { thread_id: "queued" });
      await chat.post("Queued", { thread_id: "queued" });
      await rig.restart();

      const resume_after_seq = socket.frames.findLast((frame) => frame.type === "event").seq;
      const frames = await (await chat.client.socket({ resume_after_seq })).until(({ event }) => event?.reason);
      expect(frames.at(-1).event).toMatchObject({ type: "run_ended", run_id, status: "failed", reason: "abandoned" });
      const endings = await chat.events("run_ended", 3);
      expect(endings.map(({ status }) => status).sort()).toEqual(["completed", "completed", "failed"]);
      const prompts = chat.requests.map(({ messages }) => messages.filter(({ role }) => role === "user"));
      expect(prompts.map((said) => said.map(({ text }) => text).join("\n\n")).sort()).toEqual([
        "alice: Queued",
        "alice: Start",
        "alice: Start\n\nbob: Mine",
      ]);
      expect((await chat.client.get("snapshot")).runs).toEqual([]);
    });
  });

  describe("in a tool call", () => {
    const rig = useRig("anthropic");

    test("no call is repeated, and the next request pairs each with a result", async () => {
      rig.tools.gate = new Gate();
      const chat = await rig.chat([[edit("1", "1+1"), refund("1", "r1"), refund("2", "r2")]]);
      await chat.create("1");
      const { run_id } = await chat.pause();
      for (const tool_call_id of ["r1", "r2"]) {
        await chat.client.do("answer_deferred", { run_id, tool_call_id, approved: true });
      }
      await rig.tools.gate.reached;
      await rig.restart();

      expect(await chat.events("run_ended", 1)).toMatchObject([{ reason: "abandoned" }]);
      expect(await chat.turn()).toMatchObject({ status: "completed" });
      const interrupted = expect.stringContaining("may or may not have taken effect");
      expect(chat.history()?.slice(2, 5)).toEqual(["tool> Artifact `a` is at version 2.", interrupted, interrupted]);
      expect(rig.tools.calls).toHaveLength(1);
      expect(await chat.text()).toBe("1+1");
    });
  });

  describe("at rest", () => {
    const rig = useRig();

    test("a paused run can be answered, and has no more rights than its author had", async () => {
      const chat = await rig.chat([ask(), edit("old", "new")]);
      await chat.create("old");
      const { run_id } = await (await chat.as("bob", { access: "propose" })).pause();
      await rig.restart();
      await chat.client.do("answer_deferred", { run_id, tool_call_id: "q", answer: "Yes" });
      expect(await chat.events("run_ended", 1)).toMatchObject([{ run_id, status: "completed" }]);
      expect(await chat.text()).toBe("old");
      expect(await chat.client.get("proposals")).toHaveLength(1);
    });

    test("the agent still has its history, and hears only of what is new to it", async () => {
      const chat = await rig.chat([read()]);
      await chat.create("old");
      await chat.turn("First");
      await chat.edit("old", "new", "Renew");
      await rig.restart();
      await chat.turn("Second");
      expect(chat.history()?.slice(0, -1)).toEqual([...(chat.history(1) ?? []), "assistant> Done."]);
      expect(chat.requests[2].last).toContain('version 2:\n- alice changed it: "Renew"');
    });
  });
});

describe("SIGTERM", () => {
  const rig = useRig("openai", "grace_seconds = 60");

  test("lets a run finish within the grace period, and leaves the next turn for the next start", async () => {
    const { chat, gate, socket } = await rig.midReply([call("list_artifacts"), "Finished."]);
    await chat.post("And then");
    await (await chat.as("bob")).post("Mine");
    const ended = rig.server.kill("SIGTERM");
    const ready = () =>
      fetch(`${rig.server.url}/readyz`).then(
        (response) => response.ok,
        () => false,
      );
    await eventually(async () => !(await ready()), "the server to start stopping");
    gate.open();
    expect((await socket.until("run_ended")).at(-1).event.status).toBe("completed");
    expect((await socket.closed).code).toBe(1001);
    await ended;
    expect(rig.server.process.exitCode).toBe(0);
    expect(chat.requests).toHaveLength(3);

    await rig.server.restart();
    expect(await chat.events("run_ended", 2)).toMatchObject([{ status: "completed" }, { status: "completed" }]);
    expect(chat.requests[3].last).toBe("bob: Mine");
  });
});

describe("SIGTERM with a short grace period", () => {
  const rig = useRig("openai", "grace_seconds = 0.2");

  test("fails a run that outlasts it, keeping what it said", async () => {
    const { chat, socket } = await rig.midReply();
    await rig.server.kill("SIGTERM");
    expect((await socket.until("run_ended")).at(-1).event).toMatchObject({ status: "failed", reason: "shutdown" });
    await rig.server.restart();
    expect(await chat.said()).toEqual(["So far"]);
  });
});
