/** `CHAOS_ROUNDS=20` is the long form. */

import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { Client, eventually } from "../support/client.ts";
import type { Postgres } from "../support/postgres.ts";
import type { TcpProxy } from "../support/proxy.ts";
import { connect } from "../support/sdk.ts";
import type { Server } from "../support/server.ts";
import { auditLog, auditTurns } from "../trials/audit.ts";
import { busyAgent, mark } from "../trials/load.ts";
import { createDoc, eventsIn, type Rig, test, upTo } from "./rig.ts";

const ROUNDS = Number(process.env.CHAOS_ROUNDS ?? 1);
const NAMES = upTo(6).map((number) => `user-${number}`);
/** Longer than a lease and the sweep after it. */
const PAUSE_MS = 11_000;

/** Someone who types into their own section of the shared document, and now and then writes to the agent. */
class Person {
  /** The marks of the edits and messages that were acknowledged. */
  readonly edits: string[] = [];
  readonly messages: string[] = [];
  readonly failures: unknown[] = [];

  constructor(
    readonly name: string,
    readonly workspace: ReturnType<typeof connect>,
    readonly balancer: TcpProxy,
  ) {}

  static async join(rig: Rig, client: Client, name: string): Promise<Person> {
    const [balancer, { token }] = [await rig.proxy(client.url), await client.as(name)];
    const workspace = connect({ url: balancer.url, workspace: client.workspace, token });
    rig.defer(() => workspace.close());
    await workspace.ready;
    return new Person(name, workspace, balancer);
  }

  get standing() {
    const { name, workspace, balancer, failures } = this;
    return {
      name,
      ...workspace.status,
      node: balancer.target,
      version: workspace.artifact("shared")?.version,
      failures,
    };
  }

  /** It goes on typing while offline, and resolves once every call has settled. */
  async work(goOn: () => boolean): Promise<void> {
    const calls: Promise<unknown>[] = [];
    const track = (list: string[], call: (text: string) => Promise<unknown>, text = mark()) =>
      calls.push(
        call(text).then(
          () => list.push(text),
          (error) => this.failures.push(error),
        ),
      );
    const end = `[end of ${this.name}]`;
    for (let count = 0; goOn(); count++, await sleep(randomInt(300))) {
      track(this.edits, (text) =>
        this.workspace.edit("shared", (doc) => {
          doc.text = doc.text.replace(end, `${text} ${end}`);
        }),
      );
      if (count % 25 === 0) track(this.messages, (text) => this.workspace.post("t", text));
    }
    await Promise.all(calls);
  }
}

/** The faults of one round, in a random order. A node's clients are sent to the next one when they reconnect. */
function faults(nodes: Server[], postgres: Postgres, people: Person[]): (() => Promise<unknown>)[] {
  const withdraw = (index = randomInt(nodes.length)) => {
    const moved = people.filter(({ balancer }) => balancer.target === nodes[index].url);
    for (const { balancer } of moved) balancer.target = nodes[(index + 1) % nodes.length].url;
    return nodes[index];
  };
  const kill = async (node = withdraw()) => node.kill().then(() => node.restart());
  const pause = async (node = withdraw()) => {
    node.process.kill("SIGSTOP");
    await sleep(PAUSE_MS);
    node.process.kill("SIGCONT");
  };
  const crash = () => postgres.stop("immediate").then(() => postgres.start());
  const left = [kill, kill, pause, crash];
  return upTo(left.length).flatMap(() => left.splice(randomInt(left.length), 1));
}

test("three nodes, killed and paused while PostgreSQL crashes, lose nothing, apply nothing twice and give each message one turn", {
  timeout: ROUNDS * 240_000,
}, async ({ rig }) => {
  const [postgres, model] = [await rig.postgres(), await rig.model()];
  // Slow enough that a run is going at most faults.
  model.otherwise = (request) => sleep(randomInt(300), busyAgent(request));
  const nodes = await Promise.all(upTo(3).map(() => rig.server({ database: postgres.url, config: model.config() })));

  for (const round of upTo(ROUNDS)) {
    const client = await Client.open(nodes[0].url);
    await client.send(createDoc("shared", NAMES.map((name) => `## ${name}\n\n[end of ${name}]\n\n`).join("")));
    await client.do("create_thread", { thread_id: "t" });
    const people = await Promise.all(NAMES.map((name, at) => Person.join(rig, client.at(nodes[at % 3].url), name)));
    let working = true;
    rig.defer(() => (working = false));
    const work = Promise.all(people.map((person) => person.work(() => working)));
    for (const fault of faults(nodes, postgres, people)) {
      const goals = people.map(({ edits }) => edits.length + 3);
      const stuck = () => people.filter(({ edits }, at) => edits.length < goals[at]).map((person) => person.standing);
      await expect.poll(stuck, { timeout: 60_000 }).toEqual([]);
      await fault();
    }
    working = false;
    await work;

    expect(people.flatMap(({ failures }) => failures)).toEqual([]);
    await auditTurns(client, model);
    const [log, ...others] = await Promise.all(nodes.map((node) => auditLog(client.at(node.url))));
    expect(others).toEqual([log, log]);
    const { text } = (await client.get("artifacts/shared")).data;
    expect(text.match(/<\w+>/g)).toEqual(people.flatMap(({ edits }) => edits));
    for (const { name, messages, workspace } of people) {
      const posted = eventsIn(
        log.filter(({ actor }) => actor.id === name),
        "message_posted",
      );
      expect(posted.map(({ content }) => content)).toEqual(messages);
      await eventually(() => workspace.artifact("shared")?.data.text === text, `the view of ${name}`);
      await workspace.close();
    }
    const endings = eventsIn(log, "run_ended").map(({ status, reason }) => reason ?? status);
    const failedRuns = endings.filter((ending) => ending !== "completed");
    console.log(JSON.stringify({ round, edits: text.match(/</g).length, runs: endings.length, failedRuns }));
    model.requests.length = 0;
  }
});
