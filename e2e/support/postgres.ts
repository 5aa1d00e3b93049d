/** A PostgreSQL that a test may stop and start, and the means to look into any. */

import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { ROOT } from "./server.ts";

export const run = promisify(execFile);
const SCRIPT = join(ROOT, "scripts/postgres");

/** The rows of one statement, on a connection of its own. */
export async function query(url: string, text: string, values?: unknown[]): Promise<pg.QueryResultRow[]> {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(text, values).finally(() => client.end())).rows;
}

async function freePort(): Promise<number> {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address() as AddressInfo;
  await once(listener.close(), "close");
  return port;
}

export class Postgres {
  /** The URL of its empty database `postgres`. It stays the same across restarts. */
  url = "";
  private running = false;

  private constructor(
    readonly folder: string,
    private readonly port: number,
  ) {}

  static async create(): Promise<Postgres> {
    return new Postgres(mkdtempSync(join(tmpdir(), "artifactr-postgres-")), await freePort()).start();
  }

  /** Starts it, unless it is running. `wrapper` is a command to start it through. */
  async start(wrapper: string[] = []): Promise<this> {
    const [program = SCRIPT, ...args] = [...wrapper, SCRIPT, "start", this.folder, `${this.port}`];
    if (!this.running) this.url = (await run(program, args)).stdout.trim();
    this.running = true;
    return this;
  }

  /** `immediate` is a crash: the next start recovers from the write-ahead log, and empties unlogged tables. */
  async stop(mode: "fast" | "immediate" = "fast"): Promise<void> {
    if (this.running) await run(SCRIPT, ["stop", this.folder, mode]);
    this.running = false;
  }

  async dispose(): Promise<void> {
    await this.stop("immediate");
    rmSync(this.folder, { recursive: true, force: true });
  }
}
