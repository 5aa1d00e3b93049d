/** Mixed load on one workspace, which remembers all that it sent and what was answered. */

import { randomInt, randomUUID } from "node:crypto";
import { createDoc, editDoc, note, post, upTo } from "../cluster/rig.ts";
import type { Client, Json, Socket } from "../support/client.ts";
import { call, type ModelRequest, type Step } from "../support/model.ts";

export interface Sent {
  author: Client;
  command: Json;
  result?: Json;
}

const WRITERS = upTo(3).map((number) => `writer-${number}`);

/** The scripted model's side of the load: each prompt gets a tool call, and each result a streamed reply. */
export const busyAgent = ({ messages }: ModelRequest): Step[] =>
  messages.at(-1)?.role === "tool"
    ? ["Made ", "a ", "note."]
    : ["One moment.", call("create_artifact", { kind: "doc", data: { text: "By the agent" } })];

/** Text that no other command holds, by which its effect can be counted. */
export const mark = (): string => `<${randomUUID().slice(-12)}>`;

export class Load {
  /** By command id. */
  readonly sent = new Map<string, Sent>();
  answered = 0;

  private constructor(readonly client: Client) {}

  /** Gives each writer a document, and all of them one thread. */
  static async prepare(client: Client): Promise<Load> {
    for (const writer of WRITERS) await client.do("create_artifact", createDoc(writer, "[end]"));
    await client.do("create_thread", { thread_id: "t" });
    return new Load(client);
  }

  /** Each writer connects and sends bursts for as long as `goOn` says, or until the server is gone. */
  async visit(goOn: () => boolean | Promise<boolean>): Promise<void> {
    const write = async (writer: string) => {
      const author = await this.client.as(writer);
      let version: number = (await author.get(`artifacts/${writer}`)).version;
      const socket = await author.socket({ from_head: true, presence: true });
      try {
        while ((await goOn()) && socket.raw.readyState === socket.raw.OPEN) {
          socket.put({ type: "presence", data: { version } });
          const edits = upTo(8).map(() => editDoc(writer, version++, "[end]", `${mark()} [end]`));
          await Promise.all([this.pipeline(author, socket, [...edits, ...others(writer)]), this.overRest(author)]);
        }
      } finally {
        socket.close();
      }
    };
    await Promise.all(WRITERS.map((writer) => write(writer).catch(unlessDisconnected)));
  }

  private record(author: Client, command: Json): string {
    const id = randomUUID();
    this.sent.set(id, { author, command });
    return id;
  }

  private settle(result: Json): void {
    Object.assign(this.sent.get(result.command_id) ?? {}, { result });
    this.answered += 1;
  }

  private async pipeline(author: Client, socket: Socket, commands: Json[]): Promise<void> {
    const last = commands.map((command) => socket.command(command, this.record(author, command))).at(-1);
    await new Promise<void>((resolve) => {
      const done = () => {
        socket.raw.off("message", take).off("close", done);
        resolve();
      };
      const take = () => {
        for (const { type, ...result } of socket.frames.splice(0)) {
          if (type === "command_result") this.settle(result);
          if (type === "command_result" && result.command_id === last) done();
        }
      };
      socket.raw.on("message", take).on("close", done);
    });
  }

  private async overRest(author: Client): Promise<void> {
    const command = randomInt(6) ? note(mark()) : { type: "post_message", thread_id: "t", content: mark() };
    const { body } = await post(author, command, this.record(author, command));
    if ("ok" in body) this.settle(body);
  }
}

/** A rejection, and the life of a short-lived artifact or of a proposal. */
function others(writer: string): Json[] {
  const [id, refused] = [mark(), editDoc(writer, 1_000_000, "[end]", "never")];
  const archive = { type: "archive_artifact", artifact_id: id, base_version: 1 };
  const propose = { type: "propose_change", proposal_id: id, change: createDoc(id, "Proposed") };
  return [
    [refused, createDoc(id, "Brief"), archive],
    [refused, propose],
    [propose, { type: "withdraw_proposal", proposal_id: id }],
    [{ type: "rename_thread", thread_id: "t", title: id }],
  ][randomInt(4)];
}

/** Load goes on while servers are killed, so a lost connection is no failure. */
function unlessDisconnected(error: Error & { code?: string }): void {
  if (!/fetch failed|terminated|^ECONN|^EPIPE/.test(error.code ?? error.message)) throw error;
}
