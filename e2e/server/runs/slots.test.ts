import { expect, test } from "vitest";
import { ask, useRig } from "./rig.ts";

const rig = useRig("openai", "[limits]\nruns_per_tenant = 1");

test("a run past the tenant's limit waits for a place, while another tenant's goes ahead", async () => {
  const { gate } = await rig.midReply();
  const waiting = await rig.chat();
  await waiting.post("Waiting");
  expect(await (await rig.chat([], { tenant: "other" })).turn()).toMatchObject({ status: "completed" });
  const asked = () => rig.model.requests.map(({ last }) => last);
  expect(asked()).not.toContain("alice: Waiting");
  gate.open();
  expect(await waiting.events("run_ended", 1)).toMatchObject([{ status: "completed" }]);
  expect(asked()).toContain("alice: Waiting");
});

test("a run that waits can be stopped, and a stop frees a place", async () => {
  const { chat, run_id } = await rig.midReply();
  const waiting = await rig.chat();
  await waiting.client.do("stop_run", { run_id: (await waiting.post("One")).run_id });
  await chat.client.do("stop_run", { run_id });
  await waiting.turn("Two");
  expect(waiting.requests.map(({ last }) => last)).toEqual(["alice: One\n\nalice: Two"]);
});

test("a paused run takes no place", async () => {
  await (await rig.chat([ask()])).pause();
  expect(await (await rig.chat()).turn()).toMatchObject({ status: "completed" });
});
