/** What the tests of runs share: a server with a scripted model, and a thread to talk in. */

import { afterAll, beforeAll } from "vitest";
import { Client, eventually, type Json } from "../../support/client.ts";
import { call, Gate, Model, type Provider, type Reply, type Script } from "../../support/model.ts";
import { Server, type ServerOptions } from "../../support/server.ts";
import { ToolServer } from "../../support/tool-server.ts";

export const ask = (question = "Which one?", id = "q") => call("ask_user", { question }, id);
export const read = (artifact_id = "a") => call("read_artifact", { artifact_id });
export const edit = (old: string, replacement: string) =>
  call("edit_text", { artifact_id: "a", old, new: replacement });
export const refund = (order = "7", id = "r") => call("shop__refund", { order }, id);

export class Rig {
  model!: Model;
  tools!: ToolServer;
  server!: Server;

  /** Kills the server with SIGKILL and starts it again. */
  async restart(changes?: ServerOptions): Promise<void> {
    await this.server.kill("SIGKILL");
    await this.server.restart(changes);
  }

  /** Alice in the thread `t` of a new workspace, where the model gives these replies. */
  async chat(replies: Reply[] = [], claims: Json = {}): Promise<Chat> {
    const client = await Client.open(this.server.url, "alice", claims);
    await client.do("create_thread", { thread_id: "t" });
    return new Chat(client, this.model.script(replies));
  }

  /** A chat whose run has said "So far" and waits at `gate`. Then come `replies`. */
  async midReply(replies: Reply[] = [], claims: Json = {}) {
    const gate = new Gate();
    const chat = await this.chat([["So far", gate, ", so good."], ...replies], claims);
    const socket = await chat.client.socket();
    const { run_id } = await chat.post("Start");
    await socket.until("text_delta");
    return { chat, gate, socket, run_id };
  }
}

/** One server for the enclosing suite. `more` follows the `[agent]` table's own lines. */
export function useRig(provider: Provider = "openai", more = ""): Rig {
  const rig = new Rig();
  beforeAll(async () => {
    [rig.model, rig.tools] = await Promise.all([Model.start(), ToolServer.start()]);
    rig.server = await Server.start({ config: rig.model.config(provider, more) + rig.tools.config() });
  });
  afterAll(() => rig.server.dispose().finally(() => Promise.all([rig.tools.close(), rig.model.close()])));
  return rig;
}

/** One person in the thread `t`. */
export class Chat {
  constructor(
    readonly client: Client,
    private script: Script,
  ) {}

  /** What the model has been asked. */
  get requests() {
    return this.script.requests;
  }

  async as(user: string, claims: Json = {}): Promise<Chat> {
    return new Chat(await this.client.as(user, claims), this.script);
  }

  post(content = "Go", more: Json = {}): Promise<Json> {
    return this.client.do("post_message", { thread_id: "t", content, ...more });
  }

  /** Posts a message and gives the `run_ended` of the turn that it gets. */
  async turn(content = "Go"): Promise<Json> {
    const { run_id } = await this.post(content);
    const ending = async () => (await this.events("run_ended")).find((ended) => ended.run_id === run_id);
    return eventually(ending, "the run's end");
  }

  /** Posts a message and gives the `run_paused` that follows. */
  async pause(content = "Go"): Promise<Json> {
    await this.post(content);
    return (await this.events("run_paused", 1))[0];
  }

  /** The events of this type, once there are at least `count`. */
  async events(type: string, count = 0): Promise<Json[]> {
    const log = await this.client.logAfter(type, count);
    return log.map(({ event }) => event).filter((event) => event.type === type);
  }

  /** The agent's messages. */
  async said(): Promise<string[]> {
    const log: Json[] = await this.client.get("events");
    const own = log.filter(({ event, actor }) => event.type === "message_posted" && actor.kind === "agent");
    return own.map(({ event }) => event.content);
  }

  /** The status of each tool call so far. */
  async statuses(): Promise<string[]> {
    return (await this.events("tool_returned")).map((returned) => returned.status);
  }

  /** The history of one model request, a line for each message. */
  history(request = -1): string[] | undefined {
    return this.requests.at(request)?.messages.map(({ role, text }) => `${role}> ${text}`);
  }

  /** Creates the document `a`. */
  create(text: string): Promise<Json> {
    return this.client.do("create_artifact", { artifact_id: "a", kind: "doc", data: { text } });
  }

  /** Edits the document `a` as it is now. */
  async edit(old: string, replacement: string, summary?: string): Promise<Json> {
    const { version } = await this.client.get("artifacts/a");
    const patch = { kind: "text_edits", field: "text", edits: [{ old, new: replacement }] };
    return this.client.do("edit_artifact", { artifact_id: "a", base_version: version, patch, summary });
  }

  async text(): Promise<string> {
    return (await this.client.get("artifacts/a")).data.text;
  }
}

/** The live events of this type among a socket's frames. */
export const live = (frames: Json[], type: string): Json[] =>
  frames.filter((frame) => frame.type === "live" && frame.event.type === type).map((frame) => frame.event);

/** The deltas of this type, joined as they came. */
export const streamed = (frames: Json[], type = "text_delta"): string =>
  live(frames, type)
    .map((event) => event.delta)
    .join("");
