/** What the adapters' tests share. */

import { afterAll, beforeAll, expect } from "vitest";
import type { Client, Json, Socket } from "../../support/client.ts";
import { Model } from "../../support/model.ts";
import { Server } from "../../support/server.ts";
import { ToolServer } from "../../support/tool-server.ts";

/** One server for the file's tests, with a scripted model and an application's tools. */
export function serverWithModel(): { server: Server; model: Model; shop: ToolServer } {
  const parts = {} as ReturnType<typeof serverWithModel>;
  beforeAll(async () => {
    [parts.model, parts.shop] = await Promise.all([Model.start(), ToolServer.start()]);
    parts.server = await Server.start({ config: parts.model.config("openai") + parts.shop.config() });
  });
  afterAll(() => Promise.all([parts.server.dispose(), parts.model.close(), parts.shop.close()]));
  return parts;
}

/** The events of one type in a log, or among a stream's frames. */
export const eventsOf = (log: Json[], type: string): Json[] =>
  log.map((envelope) => envelope.event).filter((event) => event?.type === type);

/** What the agent said. */
export const replies = (log: Json[]): string[] =>
  eventsOf(log, "message_posted").flatMap((message) => (message.run_id ? [message.content] : []));

/** What people have said in the workspace. */
export const posted = async (client: Client): Promise<string[]> =>
  eventsOf(await client.get("events"), "message_posted").flatMap(({ run_id, content }) => (run_id ? [] : [content]));

/** The live deltas of one type among a stream's frames, joined. */
export const streamed = (frames: Json[], type = "text_delta"): string =>
  eventsOf(frames, type)
    .map((event) => event.delta)
    .join("");

/** A WebSocket on the thread `t`, from now on. */
export async function viewerOf(client: Client): Promise<Socket> {
  const socket = await client.socket({ from_head: true, threads: ["t"] });
  await socket.until("replay_complete");
  return socket;
}

/** Stops the run in the thread `t`. */
export async function stop(client: Client): Promise<void> {
  await client.do("stop_run", { run_id: (await client.get("threads/t")).run_id });
}

export const appendTo = (old: string, more: string) => ({
  kind: "text_edits",
  field: "text",
  edits: [{ old, new: old + more }],
});

/** A POST's events as they are on the wire, which has each on one line that ends in LF. */
export async function wire(client: Client, path: string, body: Json): Promise<{ headers: Headers; data: string[] }> {
  const init = { method: "POST", headers: client.headers, body: JSON.stringify(body) };
  const response = await fetch(`${client.base}/${path}`, init);
  const text = await response.text();
  expect(text).toMatch(/^((data)?: [^\r\n]*\n\n)+$/);
  return { headers: response.headers, data: text.match(/(?<=^data: ).*/gm) ?? [] };
}
