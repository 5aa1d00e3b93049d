import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import { createDoc, follow, insist, post, type Rig, test, upTo } from "../cluster/rig.ts";
import { run } from "../support/postgres.ts";
import { auditLog } from "./audit.ts";

const ROOM_BYTES = 4 << 20;

/** A server with little room for its database: on a small file system if we may mount one, else by a file size limit. */
async function crampedSqlite(rig: Rig) {
  const folder = mkdtempSync(join(tmpdir(), "artifactr-disk-"));
  const database = `sqlite://${folder}/test.db`;
  rig.defer(() => rmSync(folder, { recursive: true }));
  const mount = () => run("mount", ["-t", "tmpfs", "-o", `size=${8 * ROOM_BYTES}`, "tmpfs", folder]);
  if (process.getuid?.() === 0 && (await mount().catch(() => false))) {
    rig.defer(() => run("umount", [folder]));
    writeFileSync(join(folder, "ballast"), Buffer.alloc(7 * ROOM_BYTES));
    const [server, client] = await rig.node({ database });
    return { server, client, makeRoom: async () => rmSync(join(folder, "ballast")) };
  }
  // With SIGXFSZ ignored, a write past the limit fails instead of ending the process.
  const wrapper = ["sh", "-c", `trap "" XFSZ; exec prlimit --fsize=${ROOM_BYTES}: "$@"`, "sh"];
  const [server, client] = await rig.node({ database, wrapper });
  return { server, client, makeRoom: () => run("prlimit", [`--pid=${server.process.pid}`, "--fsize=unlimited:"]) };
}

/** No table can grow past a file size limit, which leaves room for a segment of the write-ahead log. */
async function crampedPostgres(rig: Rig) {
  const postgres = await rig.postgres();
  await postgres.stop();
  await postgres.start(["prlimit", `--fsize=${17 << 20}`]);
  const [server, client] = await rig.node({ database: postgres.url });
  return { server, client, makeRoom: () => postgres.stop().then(() => postgres.start()) };
}

test.for([
  ["SQLite", crampedSqlite],
  ["PostgreSQL", crampedPostgres],
] as const)(
  "on %s, a full disk refuses writes as retryable, serves reads, also after a restart, and recovers",
  async ([, cramped], { rig }) => {
    const { server, client, makeRoom } = await cramped(rig);
    const text = randomBytes(150_000).toString("base64");
    const create = (number: number) => createDoc(`doc-${number}`, text);
    const viewer = await follow(client);
    let stored = 0;
    while (stored < 200 && (await post(client, create(stored + 1), `create-${stored + 1}`)).status === 200) stored += 1;
    const refused = [create(stored + 1), `create-${stored + 1}`] as const;
    expect(stored).toBeGreaterThan(0);

    const refusesAndReads = async () => {
      expect(await post(client, ...refused)).toMatchObject({ status: 503, body: { detail: { type: "unavailable" } } });
      const socket = await follow(client);
      socket.command(...refused);
      expect((await socket.closed).code).toBe(1011);
      expect(await auditLog(client)).toHaveLength(stored);
      expect(await client.send(create(1), "create-1")).toMatchObject({ outcome: { seq: 1 } });
    };
    await refusesAndReads();
    await viewer.until((frame) => frame.seq === stored);
    expect(server.output).toMatch(/disk|could not extend file/);
    await server.kill();
    await server.restart();
    await refusesAndReads();

    await makeRoom();
    expect(await insist(client, ...refused)).toMatchObject({ outcome: { seq: stored + 1 } });
    for (const number of upTo(20)) await client.do("create_artifact", create(-number));
    expect(await auditLog(client)).toHaveLength(stored + 21);
  },
);
