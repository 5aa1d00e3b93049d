/** `SOAK_SECONDS=1800` is the long form. It reads `/proc`, and so needs Linux. */

import { randomInt } from "node:crypto";
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { follow, metricsOf, processStatus, test, upTo } from "../cluster/rig.ts";
import { Client, eventually } from "../support/client.ts";
import type { Server } from "../support/server.ts";
import { auditLoad } from "./audit.ts";
import { busyAgent, Load } from "./load.ts";

const SECONDS = Number(process.env.SOAK_SECONDS ?? 4);
const SAMPLES = 12;
/** What the two pools of connections, and the test's own idle ones, may add. */
const SPARE_DESCRIPTORS = 48;

/** Readers who come, and go in each of the ways that real ones do. */
async function passBy(client: Client): Promise<void> {
  const [polite, rude] = [await follow(client, { presence: true }), await client.socket({ threads: ["t"] })];
  polite.raw.close();
  rude.close();
  await (await fetch(`${client.base}/sse?from_head=true`, { headers: client.headers })).body?.cancel();
  const read = { name: "read_events", arguments: { workspace_id: client.workspace, last: 5 } };
  const response = await fetch(`${client.url}/mcp`, {
    method: "POST",
    headers: { ...client.headers, "content-type": "application/json", accept: "application/json, text/event-stream" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: read }),
  });
  expect(await response.json()).toHaveProperty("result.content");
}

async function measure(server: Server) {
  const metrics = await metricsOf(server);
  return {
    memoryMiB: Math.round(processStatus(server, "RssAnon") / 1024),
    threads: processStatus(server, "Threads"),
    descriptors: readdirSync(`/proc/${server.process.pid}/fd`).length,
    tasks: metrics.artifactr_tasks,
    sockets: metrics.artifactr_sockets ?? 0,
    workspaces: metrics.artifactr_cached_workspaces,
    commands: metrics.artifactr_commands_total,
  };
}

test.concurrent.for(["sqlite", "postgres"])(
  "on %s, memory, tasks, threads and descriptors level off while clients come and go",
  { timeout: 120_000 + SECONDS * 1000 },
  async (database, { rig }) => {
    const model = await rig.model();
    model.otherwise = busyAgent;
    const server = await rig.server({ database, config: model.config(), args: ["--metrics", "127.0.0.1:0"] });
    const [atStart, started, samples] = [await measure(server), Date.now(), []];

    for (const sample of upTo(SAMPLES)) {
      do {
        const load = await Load.prepare(await Client.open(server.url));
        for (const _ of upTo(SECONDS < 60 ? 1 : 5)) {
          let bursts = 3 + randomInt(6);
          await Promise.all([load.visit(() => sleep(Math.min(SECONDS, 500), bursts-- > 0)), passBy(load.client)]);
        }
        expect(load.answered).toBe(load.sent.size);
        await auditLoad(load);
        model.requests.length = 0;
      } while (Date.now() - started < (sample * SECONDS * 1000) / SAMPLES);
      samples.push({ seconds: Math.round((Date.now() - started) / 1000), ...(await measure(server)) });
      if (process.env.SOAK_SECONDS) console.log(database, JSON.stringify(samples.at(-1)));
    }

    const [middle, end] = [samples[SAMPLES / 2 - 1], samples[SAMPLES - 1]];
    expect(end.memoryMiB).toBeLessThan(middle.memoryMiB * 1.2 + 8);
    expect(end.threads).toBeLessThanOrEqual(middle.threads + 8);
    const isAtRest = async () => {
      const { sockets, tasks, descriptors } = await measure(server);
      return sockets === 0 && descriptors <= atStart.descriptors + SPARE_DESCRIPTORS && tasks <= atStart.tasks + 24;
    };
    await eventually(isAtRest, "sockets, tasks and descriptors to be given back");
  },
);
