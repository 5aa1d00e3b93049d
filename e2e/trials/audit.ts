/** Checks a workspace against its own log, and against what its clients were told. */

import { expect } from "vitest";
import { eventsIn, insist, upTo } from "../cluster/rig.ts";
import { type Client, eventually, type Json } from "../support/client.ts";
import type { Model } from "../support/model.ts";
import { type Load, mark } from "./load.ts";

function patched(data: Json, patch: Json): Json {
  const next = { ...data };
  for (const edit of patch.edits ?? []) next[patch.field] = next[patch.field].replace(edit.old, () => edit.new);
  for (const { op, path, value } of patch.ops ?? []) {
    expect([op, path]).toEqual(["replace", expect.stringMatching(/^\/\w+$/)]);
    next[path.slice(1)] = value;
  }
  return next;
}

/** What a snapshot should hold after these events. It shares no code with the server's own fold. */
export function fold(log: Json[]): Json {
  const [artifacts, threads, proposals, runs] = upTo(4).map(() => new Map<string, Json>());
  for (const { event } of log) {
    const { type, artifact_id, thread_id, proposal_id, run_id, version } = event;
    const before = artifacts.get(artifact_id);
    if (type.startsWith("artifact_")) {
      if (version !== (before?.version ?? 0) + 1) throw new Error(`${artifact_id} jumps to version ${version}`);
      const data = event.data ?? patched(before.data, event.patch ?? {});
      artifacts.set(artifact_id, { id: artifact_id, version, data, archived: type === "artifact_archived" });
    }
    if (type === "thread_created" || type === "thread_renamed") {
      threads.set(thread_id, { id: thread_id, title: event.title });
    }
    if (type === "proposal_created") proposals.set(proposal_id, { id: proposal_id, change: event.change });
    if (type === "proposal_resolved") proposals.delete(proposal_id);
    if (type === "run_started") runs.set(run_id, { id: run_id, status: "running" });
    if (type === "run_paused") runs.set(run_id, { id: run_id, status: "paused" });
    if (type === "run_ended") runs.delete(run_id);
  }
  const lists = Object.entries({ artifacts, threads, proposals, runs }).map(([name, map]) => [name, [...map.values()]]);
  return { head_seq: log.length, ...Object.fromEntries(lists) };
}

const repeats = (items: unknown[]) => items.toSorted().filter((item, index, sorted) => item === sorted[index - 1]);

/** The log has no gap, holds no command or tool call twice, and folds to the served state. Returns it. */
export async function auditLog(client: Client): Promise<Json[]> {
  const snapshot = await client.get("snapshot");
  const log: Json[] = await client.get(`events?before_seq=${snapshot.head_seq + 1}`);
  expect(log.map(({ seq }) => seq)).toEqual(upTo(snapshot.head_seq));
  expect(snapshot).toMatchObject(fold(log));
  const commanded = log.filter(({ command_id }) => command_id);
  expect(repeats(commanded.map(({ command_id, event }) => `${command_id} ${event.type}`))).toEqual([]);
  expect(repeats(eventsIn(log, "tool_called").map(({ tool_call_id }) => tool_call_id))).toEqual([]);
  return log;
}

/** As `auditLog`; and each command that was answered is in the log where its result said, or nowhere if refused. */
export async function auditLoad({ client, sent }: Load): Promise<Json[]> {
  const log = await auditLog(client);
  const lastSeqs = new Map(log.map(({ command_id, seq }) => [command_id, seq]));
  const misplaced = [...sent].filter(([id, { result }]) => result && result.outcome?.seq !== lastSeqs.get(id));
  expect(misplaced.map(([, { command, result }]) => ({ command, result }))).toEqual([]);
  return log;
}

/** Sends again, in order, what has no result, and some of what has: that must get the result it had. */
export async function resend({ sent }: Load): Promise<void> {
  for (const [id, entry] of sent) {
    if (entry.result && Math.random() > 20 / sent.size) continue;
    const result = await insist(entry.author, entry.command, id);
    if (entry.result) expect(result).toMatchObject(entry.result);
    entry.result = result;
  }
}

/** Once thread `t` is quiet: its runs never overlapped, and its model has been given each marked message once, in order. */
export async function auditTurns(client: Client, model: Model): Promise<void> {
  const quiet = () => eventually(async () => !(await client.get("threads/t")).run_id, "the runs to end", 80_000);
  await quiet();
  const probe = mark();
  await client.do("post_message", { thread_id: "t", content: probe });
  await quiet();
  const log: Json[] = await client.get("threads/t/events");
  const turns = log.map(({ event }) => event).filter(({ type }) => type === "run_started" || type === "run_ended");
  expect(turns.map(({ run_id }) => run_id)).toEqual(eventsIn(log, "run_started").flatMap((r) => [r.run_id, r.run_id]));
  expect(repeats(turns.flatMap(({ message_ids }) => message_ids ?? []))).toEqual([]);

  const posted = eventsIn(log, "message_posted").flatMap(({ content }) => content.match(/^<\w+>$/) ?? []);
  const prompts = ({ messages }: Json) => messages.flatMap(({ text }: Json) => text.match(/<[0-9a-f]{12}>/g) ?? []);
  const history: string[] = model.requests.map(prompts).findLast((marks) => marks.includes(probe)) ?? [];
  expect(history.filter((text) => posted.includes(text))).toEqual(posted);
}
