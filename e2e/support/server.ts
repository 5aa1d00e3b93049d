/** Starts the real binary, on a database of its own. */

import { type ChildProcess, execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { SignJWT } from "jose";
import pg from "pg";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const BINARY = process.env.ARTIFACTR_BIN ?? join(ROOT, "target/debug/artifactr");
export const SECRET = "a secret that only these tests use, 32+ bytes";

export type DatabaseKind = "sqlite" | "postgres";
export const DATABASE: DatabaseKind = process.env.TEST_DATABASE === "postgres" ? "postgres" : "sqlite";

export interface ServerOptions {
  /** More of artifactr.toml. `[auth.jwt]` with SECRET is added unless this has one. */
  config?: string;
  /** Files to write beside the configuration, by name. */
  files?: Record<string, string>;
  /** A kind of database to create, or the URL of one that exists. */
  database?: DatabaseKind | (string & {});
  args?: string[];
  env?: Record<string, string>;
  /** A command that runs the binary, such as `prlimit --as=…`. */
  wrapper?: string[];
}

/** A token for a person of the tenant `acme` who may write everywhere, unless `claims` say otherwise. */
export function token(id: string, claims: Record<string, unknown> = {}): Promise<string> {
  const exp = Math.floor(Date.now() / 1000) + 3600;
  return new SignJWT({ sub: id, tenant: "acme", workspaces: ["*"], exp, ...claims })
    .setProtectedHeader({ alg: "HS256" })
    .sign(new TextEncoder().encode(SECRET));
}

/** Creates an empty database in the PostgreSQL at `admin`, and returns its URL. */
export async function createPostgresDatabase(admin = process.env.ARTIFACTR_TEST_POSTGRES): Promise<string> {
  if (!admin) throw new Error("This test needs PostgreSQL: run it under `scripts/postgres with`, as `make test` does.");
  const name = `test_${randomUUID().replaceAll("-", "")}`;
  const client = new pg.Client(admin);
  await client.connect();
  await client.query(`CREATE DATABASE ${name}`).finally(() => client.end());
  return Object.assign(new URL(admin), { pathname: name }).href;
}

/** Runs the binary to its end. */
export function artifactr(
  args: string[],
  options: { cwd?: string; env?: Record<string, string> } = {},
): Promise<{ code: number; stdout: string; stderr: string }> {
  const settings = { cwd: options.cwd, env: { ...process.env, ...options.env }, maxBuffer: 1 << 30, timeout: 80_000 };
  return new Promise((resolve) => {
    execFile(BINARY, args, settings, (error, stdout, stderr) => {
      resolve({ code: error ? Number(error.code ?? -1) : 0, stdout, stderr });
    });
  });
}

export class Server {
  /** As in `http://127.0.0.1:7400`. It stays the same across restarts. */
  url = "";
  /** All that it has written, across restarts. */
  output = "";
  process!: ChildProcess;

  private constructor(
    readonly folder: string,
    readonly database: string,
    private options: ServerOptions,
  ) {}

  static async start(options: ServerOptions = {}): Promise<Server> {
    const folder = mkdtempSync(join(tmpdir(), "artifactr-"));
    let database = options.database ?? DATABASE;
    if (database === "sqlite") database = `sqlite://${folder}/test.db`;
    if (database === "postgres") database = await createPostgresDatabase();
    return new Server(folder, database, options).restart();
  }

  /** Starts it again on the same port and database, after `kill`. */
  async restart(changes: ServerOptions = {}): Promise<this> {
    this.options = { ...this.options, ...changes };
    const { config = "", files = {}, args = [], env, wrapper = [] } = this.options;
    const auth = config.includes("[auth.jwt]") ? "" : `[auth.jwt]\nsecret = "${SECRET}"`;
    for (const [name, text] of Object.entries({ ...files, "artifactr.toml": `${config}\n${auth}\n` })) {
      writeFileSync(join(this.folder, name), text);
    }
    const listen = this.url ? new URL(this.url).host : "127.0.0.1:0";
    const [command = BINARY, ...rest] = [...wrapper, BINARY, "serve", "--listen", listen, "--database", this.database];
    const child = spawn(command, [...rest, ...args], { cwd: this.folder, env: { ...process.env, ...env } });
    this.process = child;
    this.url = await new Promise((resolve, reject) => {
      const take = (bytes: Buffer) => {
        this.output += bytes;
        const url = /listening on (http:\/\/[\d.:]+)/.exec(String(bytes))?.[1];
        if (url) resolve(url);
      };
      child.stdout.on("data", take);
      child.stderr.on("data", take);
      child.on("error", reject).on("close", () => reject(new Error(`The server ended:\n${this.output}`)));
    });
    return this;
  }

  /** Sends a signal and waits for the process to end. */
  async kill(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    if (this.process.exitCode !== null || this.process.signalCode !== null) return;
    this.process.kill(signal);
    await once(this.process, "close");
  }

  /** Ends it and removes its files. A panic at any time fails the test. */
  async dispose(): Promise<void> {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
    if (this.output.includes("panicked at")) throw new Error(`The server panicked:\n${this.output}`);
  }
}
