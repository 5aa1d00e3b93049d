/**
 * Databases that earlier versions wrote, which every later one must open.
 * `WRITE_FIXTURES=NAME` first adds a pair under that name, written by this version.
 */

import { copyFileSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import { furnish, proveFurnished } from "../cluster/furnish.ts";
import { Rig, test } from "../cluster/rig.ts";
import { Client } from "../support/client.ts";
import { query, run } from "../support/postgres.ts";
import { createPostgresDatabase, ROOT, type Server, token } from "../support/server.ts";
import { auditLog } from "./audit.ts";

const FOLDER = join(ROOT, "e2e/trials/fixtures");
const clientAt = async ({ url }: Server) => new Client(url, "fixture", await token("alice"));

async function writeFixtures(rig: Rig, name: string): Promise<void> {
  const model = await rig.model();
  const furnished = async (database: string) => {
    const server = await rig.server({ database, config: model.config() });
    await furnish(await clientAt(server), model);
    await server.kill("SIGTERM");
    return server.database;
  };
  copyFileSync((await furnished("sqlite")).replace("sqlite://", ""), join(FOLDER, `${name}.sqlite`));
  const options = ["--rows-per-insert=1000", "--no-owner", "--exclude-table-data=relay"];
  const { stdout } = await run("pg_dump", [...options, await furnished("postgres")]);
  // What is left is plain SQL that any version of PostgreSQL takes.
  writeFileSync(join(FOLDER, `${name}.postgres.sql`), stdout.replace(/^(--.*|\\.*|SET .*|)\n/gm, ""));
}

/** The URL of a new database that holds the fixture. */
async function restore(rig: Rig, file: string): Promise<string> {
  if (file.endsWith(".sql")) {
    const database = await createPostgresDatabase();
    await query(database, readFileSync(join(FOLDER, file), "utf8"));
    return database;
  }
  const folder = mkdtempSync(join(tmpdir(), "artifactr-fixture-"));
  rig.defer(() => rmSync(folder, { recursive: true }));
  copyFileSync(join(FOLDER, file), join(folder, file));
  return `sqlite://${join(folder, file)}`;
}

if (process.env.WRITE_FIXTURES) {
  const rig = new Rig();
  await writeFixtures(rig, process.env.WRITE_FIXTURES).finally(() => rig.end());
}

test.concurrent.for(readdirSync(FOLDER))("%s opens, reads whole, and takes more work", async (file, { rig }) => {
  const model = await rig.model();
  const client = await clientAt(await rig.server({ database: await restore(rig, file), config: model.config() }));
  expect(await auditLog(client)).not.toEqual([]);
  await proveFurnished(client, model);
});
