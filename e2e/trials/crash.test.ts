/** `CRASH_ROUNDS=200` is the long form. */

import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { eventsIn, test, upTo } from "../cluster/rig.ts";
import { Client, eventually, type Json } from "../support/client.ts";
import { auditLoad, auditTurns, resend } from "./audit.ts";
import { busyAgent, Load } from "./load.ts";

const ROUNDS = Number(process.env.CRASH_ROUNDS ?? 4);
/** Workspaces are replaced after this many rounds, so that checking one whole stays quick. */
const ROUNDS_EACH = 4;
/** Over its rounds, each workspace gets more commands than lie between two checkpoints. */
const LEAST_PER_ROUND = 150;

test.concurrent.for(["sqlite", "postgres"])(
  "on %s, kill -9 under load loses nothing acknowledged and applies nothing twice",
  { timeout: 120_000 + ROUNDS * 30_000 },
  async (database, { rig }) => {
    const model = await rig.model();
    model.otherwise = busyAgent;
    const server = await rig.server({ database, config: model.config() });
    const totals = { database, rounds: 0, commands: 0, unansweredAtKill: 0, events: 0, runs: 0, abandonedRuns: 0 };

    const crash = async (loads: Load[]) => {
      const goals = loads.map((load) => load.answered + LEAST_PER_ROUND);
      const visits = Promise.all(loads.map((load) => load.visit(() => true)));
      const loaded = eventually(() => loads.every((load, index) => load.answered >= goals[index]), "the load");
      await Promise.race([loaded, visits]);
      await sleep(randomInt(200));
      await server.kill();
      await visits;
      await server.restart();
      for (const load of loads) {
        totals.unansweredAtKill += [...load.sent.values()].filter(({ result }) => !result).length;
        await auditLoad(load);
        await resend(load);
      }
      totals.rounds += 1;
    };

    const retire = async (load: Load) => {
      await auditTurns(load.client, model);
      const log = await auditLoad(load);
      const endings: Json[] = eventsIn(log, "run_ended");
      expect(endings.filter(({ status, reason }) => status !== "completed" && reason !== "abandoned")).toEqual([]);
      totals.commands += load.sent.size;
      totals.events += log.length;
      totals.runs += endings.length;
      totals.abandonedRuns += endings.filter(({ reason }) => reason === "abandoned").length;
    };

    while (totals.rounds < ROUNDS) {
      const loads = await Promise.all(upTo(2).map(async () => Load.prepare(await Client.open(server.url))));
      for (const _ of upTo(Math.min(ROUNDS_EACH, ROUNDS - totals.rounds))) await crash(loads);
      for (const load of loads) await retire(load);
      model.requests.length = 0;
    }
    console.log(JSON.stringify(totals));
    expect(totals.unansweredAtKill).toBeGreaterThan(0);
  },
);
