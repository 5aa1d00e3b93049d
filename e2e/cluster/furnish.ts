/** A workspace that holds one of everything that is stored, and the proof that a copy of it still does. */

import { expect } from "vitest";
import type { Client, Json } from "../support/client.ts";
import { call, type Model } from "../support/model.ts";
import { createDoc, editDoc, eventsIn, follow, note, startRun, upTo } from "./rig.ts";

const ODD_TEXT = "日本 🙂 \u0000 \u2028 ' \\ \n";
const EDITS = 30;
const propose = (id: string) => ({ type: "propose_change", proposal_id: id, change: createDoc(id, "Proposed") });
const edit = (number: number) => editDoc("notes/q3.md", number, "[end]", `${number} [end]`);
const textAfter = (edits: number) => `${ODD_TEXT}${upTo(edits).join(" ")} [end]`;

/** Half of the edits come before a checkpoint and half after it. Thread `t` is left with a paused run. */
export async function furnish(client: Client, model: Model): Promise<void> {
  const socket = await follow(client);
  socket.command(edit(1), "too-early");
  socket.command(createDoc("notes/q3.md", `${ODD_TEXT}[end]`));
  socket.command({ type: "create_thread", thread_id: "idle", title: "Idle" });
  for (const number of upTo(EDITS / 2)) socket.command(edit(number), `edit-${number}`);
  for (const number of upTo(520)) {
    socket.command({ type: "set_thread_mode", thread_id: "idle", mode: "edit" }, `no-event-${number}`);
  }
  await socket.until((frame) => frame.command_id === "no-event-520");
  socket.close();
  for (const number of upTo(EDITS).slice(EDITS / 2)) await client.send(edit(number), `edit-${number}`);
  await client.send(createDoc("old", "Old"));
  await client.do("archive_artifact", { artifact_id: "old", base_version: 1 });
  await client.send(note({ nested: [1.5, null, true] }));
  for (const id of ["accepted", "pending"]) await client.send(propose(id));
  await (await client.as("bob")).do("respond_to_proposal", { proposal_id: "accepted", decision: "accept" });

  const read = call("read_artifact", { artifact_id: "old" }, "read");
  model.script([read, "First reply", call("ask_user", { question: "When?" }, "ask")]);
  await startRun(client, "t", "First prompt");
  await client.logAfter("run_ended");
  await client.do("post_message", { thread_id: "t", content: "Second prompt" });
  await client.logAfter("run_paused");
}

/** The answer to every read, by path. */
export async function readWhole(client: Client): Promise<Record<string, Json>> {
  const reads: Record<string, Json> = {};
  const read = async (path: string) => (reads[path] ??= await client.get(path));
  const ids = async (path: string) => (await read(path)).map(({ id }: Json) => encodeURIComponent(id));
  await read("snapshot");
  await read("events");
  for (const id of await ids("artifacts?include_archived=true")) await read(`artifacts/${id}/revisions`);
  for (const id of await ids("threads")) await read(`threads/${id}/events`);
  for (const id of await ids("runs")) await read(`runs/${id}`);
  for (const status of ["pending", "accepted", "rejected"]) {
    for (const id of await ids(`proposals?status=${status}`)) await read(`proposals/${id}`);
  }
  return reads;
}

/** Reads a furnished workspace, retries its commands, and carries on its work. */
export async function proveFurnished(client: Client, model: Model): Promise<void> {
  const reads = await readWhole(client);
  const revisions: Json[] = reads["artifacts/notes%2Fq3.md/revisions"];
  expect(revisions.slice(1).map(({ data }) => data.text)).toEqual(upTo(EDITS).map(textAfter));
  expect(reads.snapshot).toMatchObject({
    artifacts: [{ version: EDITS + 1 }, { id: "old", archived: true }, { id: "accepted" }],
    threads: [{ title: "Idle" }, { id: "t", focus: ["old"] }],
    proposals: [{ id: "pending" }],
  });
  expect(reads.runs).toMatchObject([{ status: "completed" }, { status: "paused" }]);

  const retries = ["too-early", "edit-1", "no-event-1", `edit-${EDITS}`].map((id) => client.send(note(), id));
  expect(await Promise.all(retries)).toMatchObject([
    { rejection: { type: "not_found" } },
    { outcome: { version: 2 } },
    { outcome: { seq: null } },
    { outcome: { version: EDITS + 1 } },
  ]);
  expect(await client.do("edit_artifact", edit(EDITS + 1))).toMatchObject({ seq: reads.events.length + 1 });

  const script = model.script(["Second reply"]);
  await client.do("answer_deferred", { run_id: reads.runs[1].id, tool_call_id: "ask", answer: "Friday" });
  expect(eventsIn(await client.logAfter("run_ended", 2), "run_ended")[1].status).toBe("completed");
  expect(JSON.stringify(script.requests[0].messages)).toMatch(/First prompt.*Old.*First reply.*Second prompt.*Friday/);
}
