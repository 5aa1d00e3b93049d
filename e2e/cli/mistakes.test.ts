import { describe, expect, test } from "vitest";
import { Client } from "../support/client.ts";
import { folderWith } from "./folder.ts";

function expectOneLine(ended: { code: number; stdout: string; stderr: string }, says: RegExp): void {
  expect(ended).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(/^error: .*\n$/) });
  expect(ended.stderr).toMatch(says);
}

const NOTE = '[types.note]\nschema = "note.json"';
const toml = (text: string) => ({ "artifactr.toml": text });
const schema = (text: string | Uint8Array) => ({ ...toml(NOTE), "note.json": text });
const fixed = (lines: string) => toml(`[[auth.tokens]]\ntenant = "acme"\nworkspaces = []\n${lines}`);
const ALICE = 'actor = { kind = "user", id = "alice" }';

test.for([
  ["an unknown table", toml("\n[limit]"), /artifactr.toml:2: .*`limit`.*`limits`/],
  ["an unknown key", toml(`${NOTE}\npolicy = "propose"`), /artifactr.toml:3: .*`policy`.*`write_policy`/],
  ["an unknown value", toml(`${NOTE}\nwrite_policy = "ask"`), /artifactr.toml:3: .*`direct` or `propose`/],
  ["a value of the wrong type", toml('[http]\norigins = "*"'), /artifactr.toml:2: .*expected a sequence/],
  ["broken TOML", toml("[http]\n\norigins = [nothing"), /artifactr.toml:3: /],
  ["a limit of zero", toml("[limits]\ncommands_per_second = 0"), /artifactr.toml:2: .*nonzero/],
  ["a limit out of range", toml("[limits]\nmax_depth = 500"), /limits.max_depth .*100/],
  ["a missing schema", toml(NOTE), /cannot read note.json/],
  ["a schema that is not JSON", schema('{\n"type": "object",\n}'), /note.json is not JSON: .*line 3/],
  ["a schema that is none", schema('{"properties": {"a": {"type": "text"}}}'), /note.json: .*\/properties\/a\/type/],
  ["a schema of no object", schema('{"type": "string"}'), /note.json: .*must describe an object/],
  ["a schema whose $ref leads nowhere", schema('{"$ref": "#/$defs/Note"}'), /note.json: .*\$defs\/Note/],
  ["a schema in Latin-1", schema(Buffer.from('{"title": "Café"}', "latin1")), /note.json .*save it as UTF-8/],
  ["a short secret", toml('[auth.jwt]\nsecret = "short"'), /artifactr.toml: auth.jwt.secret .*32 bytes/],
  ["an unset variable", toml('[auth.jwt]\nsecret_env = "NOT_SET_ANYWHERE"'), /NOT_SET_ANYWHERE, which is not set/],
  ["no key for JWTs", toml("[auth.jwt]"), /`secret` .* or `jwks_url`/],
  ["a provider with no audience", toml('[auth.jwt]\njwks_url = "https://id.invalid"'), /`issuer` and `audience`/],
  ["keys over plain HTTP", toml('[auth.jwt]\njwks_url = "http://id.invalid"\nissuer = "a"\naudience = "b"'), /https/],
  ["an entry with no token", fixed(ALICE), /auth.tokens entry 1: give `token` or `token_env`/],
  ["a short token", fixed(`token = "1234567"\n${ALICE}`), /auth.tokens entry 1: .*fewer than 8 characters/],
  ["a mistyped actor", fixed('token = "t"\nactor = { kind = "user", id = "a", nmae = "A" }'), /entry 1: .*`nmae`/],
  ["an agent with no provider", toml('[agent]\nmodel = "m"'), /artifactr.toml: agent.provider is missing/],
] as const)("%s stops the start with one line that says where", async ([, files, says]) => {
  expectOneLine(await folderWith(files).run("serve"), says);
});

test.for([
  ["--config missing.toml", /cannot read missing.toml/],
  ["--listen 7400", /cannot listen on 7400; .*--listen/],
  ["--database artifactr.db", /sqlite:\/\/FILE or postgres:/],
  ["--database sqlite://missing/a.db", /cannot write missing\/a.db; .*--database/],
  ["--database sqlite://notes.txt", /notes.txt as a database/],
  ["--database sqlite::memory:", /in memory would lose/],
  ["--model qwen3", /PROVIDER:NAME/],
  ["--static missing", /--static names missing/],
  ["--static .", /--static would serve/],
] as const)("serve %s stops with one line that says why", async ([args, says]) => {
  const folder = folderWith({ "notes.txt": "These are notes, and no database. ".repeat(100) });
  expectOneLine(await folder.run("serve", ...args.split(" ")), says);
});

test.for([
  ["an unclosed string", '[auth.jwt]\nsecret = "hunter2hunter2'],
  ["a missing quote", "[auth.jwt]\nsecret = hunter2hunter2"],
  ["a mistyped key", '[auth.jwt]\nsecert = "hunter2hunter2"'],
  ["a secret in place of its table", '[auth]\njwt = "hunter2hunter2"'],
  ["tokens as a list of strings", '[auth]\ntokens = ["hunter2hunter2"]'],
])("the error for %s gives the line, and not the secret on it", async ([, text]) => {
  const ended = await folderWith(toml(text)).run("serve");
  expectOneLine(ended, /artifactr.toml:2: /);
  expect(ended.stderr).not.toContain("hunter2");
});

test("a second server on the same port or the same file is refused, and the first goes on", async () => {
  const folder = folderWith();
  const { url } = await folder.serve();
  const { host } = new URL(url);
  expectOneLine(await folderWith().run("serve", "--listen", host), new RegExp(`${host}; .*--listen.*in use`));
  for (const file of ["artifactr.db", folder.path("./artifactr.db")]) {
    expectOneLine(await folder.run("serve", "--database", `sqlite://${file}`), /another server is using .*stop it/);
  }
  const client = new Client(url, "w", (await folder.run("token", "--user", "alice")).stdout.trim());
  expect((await client.do("create_thread")).seq).toBe(1);
});

test("--static is refused for the folder in which the secret is about to be made", async () => {
  const database = `sqlite://${folderWith().path("elsewhere.db")}`;
  expectOneLine(
    await folderWith().run("serve", "--static", ".", "--database", database),
    /--static .*artifactr.secret/,
  );
});

test("a fixed token that can be guessed is refused where other machines can reach the server", async () => {
  const [short, long] = ["x".repeat(15), "x".repeat(16)].map((token) => fixed(`token = "${token}"\n${ALICE}`));
  const proxied = (files) => toml(`${files["artifactr.toml"]}\n[http]\nhosts = ["app.example.com"]`);
  for (const [files, address] of [
    [short, "0.0.0.0:0"],
    [proxied(short), "127.0.0.1:0"],
  ]) {
    expectOneLine(
      await folderWith(files).run("serve", "--listen", address),
      /fixed token has fewer than 16 characters/,
    );
  }
  for (const files of [short, proxied(long)]) expect((await folderWith(files).serve()).url).toContain("127.0.0.1");
});

test("token says what to configure when there is no secret to sign with", async () => {
  const folder = folderWith(fixed(`token = "12345678"\n${ALICE}`));
  expectOneLine(await folder.run("token", "--user", "bob"), /add \[auth.jwt\]/);
});

describe("files as Windows saves them", () => {
  const note = { title: "Café 日本 😀", type: "object" };
  const crlf = (text: string) => text.replaceAll("\n", "\r\n");

  test.for([
    ["CRLF", crlf],
    ["UTF-8 with a byte-order mark", (text: string) => `\ufeff${crlf(text)}`],
    ["UTF-16 LE", (text: string) => Buffer.from(`\ufeff${crlf(text)}`, "utf16le")],
    ["UTF-16 BE", (text: string) => Buffer.from(`\ufeff${crlf(text)}`, "utf16le").swap16()],
  ] as const)("load the same in %s", async ([, save]) => {
    const config = '# Größe\n[types."nöte"]\nschema = "note.json"\n';
    const folder = folderWith({ "artifactr.toml": save(config), "note.json": save(JSON.stringify(note, null, 2)) });
    expect(JSON.parse((await folder.run("schema", "types")).stdout)).toEqual({ nöte: note });
  });
});
