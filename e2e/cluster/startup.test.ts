import { appendFileSync, chownSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { type Postgres, query, run } from "../support/postgres.ts";
import { artifactr, createPostgresDatabase } from "../support/server.ts";
import { note, test, upTo } from "./rig.ts";

/** Makes a self-signed certificate for `localhost` that PostgreSQL may read, and returns its path. */
async function certify({ folder }: Postgres, name: string): Promise<string> {
  const [key, certificate] = [join(folder, `${name}.key`), join(folder, `${name}.crt`)];
  const options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost";
  const extensions = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=critical,CA:FALSE"];
  await run("openssl", ["req", ...options.split(" "), ...extensions, "-keyout", key, "-out", certificate]);
  const { uid, gid } = statSync(join(folder, "data"));
  chownSync(key, uid, gid);
  return certificate;
}

describe.concurrent("starting on PostgreSQL", () => {
  test("nodes that start together on an empty database all come up, and share it", async ({ rig }) => {
    const database = await createPostgresDatabase();
    const nodes = await Promise.all(upTo(6).map(() => rig.server({ database })));
    const [, client] = await rig.node({ database });
    const results = await Promise.all(nodes.map((node) => client.at(node.url).send(note())));
    expect(results.map((result) => result.outcome.seq).sort()).toEqual(upTo(6));
  });

  test("a database that a newer version has migrated is refused by every command", async ({ rig }) => {
    const [server, client] = await rig.node();
    await client.send(note());
    await server.kill("SIGTERM");
    await query(server.database, "INSERT INTO _sqlx_migrations VALUES (9999, 'future', now(), true, '', 0)");
    const remove = ["delete", "--tenant", "acme", "--workspace", client.workspace, "--yes"];
    for (const args of [["serve", "--listen", "127.0.0.1:0"], ["export"], remove]) {
      const { code, stderr } = await artifactr([...args, "--database", server.database], { cwd: server.folder });
      expect([code, stderr]).toEqual([1, expect.stringMatching(/9999.*newer.*upgrade/)]);
    }
  });

  test("a database whose encoding cannot hold all text is refused", async ({ rig }) => {
    const database = await createPostgresDatabase();
    const name = `${new URL(database).pathname.slice(1)}_latin`;
    await query(database, `CREATE DATABASE ${name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0`);
    await expect(rig.server({ database: `${database}_latin` })).rejects.toThrow(/LATIN1.*UTF8/);
  });

  test("a database that is away at start-up is named, and its password is not", async ({ rig }) => {
    const [server] = await rig.node();
    const proxy = await rig.proxy(server.database);
    proxy.refuse();
    const database = proxy.url.replace("@", ":hunter2@");
    await expect(rig.server({ database })).rejects.toSatisfy(
      ({ message }) => message.includes(new URL(database).host) && !message.includes("hunter2"),
    );
  });

  test("a node whose first lease is lost on the way asks again, and starts", async ({ rig }) => {
    const proxy = await rig.proxy(await createPostgresDatabase());
    let asked = 0;
    proxy.inspect = (bytes, _, link) => bytes.includes("INSERT INTO nodes") && ++asked === 1 && link.cut();
    const [, client] = await rig.node({ database: proxy.url });
    expect(await client.send(note())).toMatchObject({ ok: true });
    expect(asked).toBeGreaterThan(1);
  });

  test("TLS is used, and verify-full refuses another certificate or name", async ({ rig }) => {
    const postgres = await rig.postgres();
    await expect(rig.server({ database: `${postgres.url}?sslmode=require` })).rejects.toThrow(/TLS/);

    await postgres.stop();
    const [own, other] = [await certify(postgres, "own"), await certify(postgres, "other")];
    const settings = `ssl = on\nssl_cert_file = '${own}'\nssl_key_file = '${own.replace(/crt$/, "key")}'\n`;
    appendFileSync(join(postgres.folder, "data/postgresql.conf"), settings);
    writeFileSync(join(postgres.folder, "data/pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust\n");
    await postgres.start();

    const verified = (host: string, root: string) =>
      `${postgres.url.replace("127.0.0.1", host)}?sslmode=verify-full&sslrootcert=${root}`;
    for (const database of [postgres.url, `${postgres.url}?sslmode=require`, verified("localhost", own)]) {
      const [, client] = await rig.node({ database });
      expect(await client.send(note())).toMatchObject({ ok: true });
    }
    await expect(rig.server({ database: verified("localhost", other) })).rejects.toThrow(/certificate/);
    await expect(rig.server({ database: verified("127.0.0.1", own) })).rejects.toThrow(/certificate/);
    await expect(rig.server({ database: `${postgres.url}?sslmode=disable` })).rejects.toThrow(/no encryption/);
  });
});
