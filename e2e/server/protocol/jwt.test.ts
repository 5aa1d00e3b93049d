import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { discoverOAuthProtectedResourceMetadata, extractWWWAuthenticateParams } from "@modelcontextprotocol/client";
import { exportJWK, exportSPKI, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { afterAll, describe, expect, test } from "vitest";
import { Client, eventually, type Json } from "../../support/client.ts";
import { SECRET, type Server, token } from "../../support/server.ts";
import { serve } from "./support.ts";

const ISSUER = "https://id.example.test";
const inSeconds = (seconds: number) => Math.floor(Date.now() / 1000) + seconds;

async function newKey(alg: string, kid: string) {
  const { publicKey, privateKey } = await generateKeyPair(alg, { extractable: true });
  return { alg, kid, publicKey, privateKey, jwk: { ...(await exportJWK(publicKey)), alg, kid, use: "sig" } };
}

const CLAIMS = { sub: "u1", email: "ann@example.test", iss: ISSUER, aud: "artifactr", org: { id: "acme" } };
const sign = ({ alg, kid, privateKey }: Json, claims: Json = {}, header: Json = {}) =>
  new SignJWT({ ...CLAIMS, exp: inSeconds(3600), ...claims })
    .setProtectedHeader({ alg, kid, ...header })
    .sign(privateKey);

/** An identity provider's key endpoint, and a server that trusts it. */
async function behindProvider(keys: Json[]) {
  const provider = { keys, isUp: true, fetches: 0 };
  const http = createServer((_, response) => {
    provider.fetches++;
    response.writeHead(provider.isUp ? 200 : 500).end(JSON.stringify({ keys: provider.keys }));
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  afterAll(() => void http.close());
  const config = `
    [auth.jwt]
    jwks_url = "http://127.0.0.1:${(http.address() as AddressInfo).port}/keys"
    issuer = "${ISSUER}"
    audience = "artifactr"
    claims = { name = "email", tenant = "/org/id", workspaces = "https://example.test/groups", access = "role" }`;
  return { provider, server: await serve({ config }) };
}

async function me(server: Server, bearer: string | Promise<string>): Promise<Json> {
  const response = await fetch(`${server.url}/v1/me`, { headers: { authorization: `Bearer ${await bearer}` } });
  return { status: response.status, ...((await response.json()) as Json) };
}

const refusal = (cause: string) => ({
  status: 401,
  detail: { type: "unauthenticated", message: expect.stringContaining(cause) },
});

const [rsa, ec, ed, stranger, forEncryption] = await Promise.all([
  newKey("RS256", "rsa"),
  newKey("ES256", "ec"),
  newKey("EdDSA", "ed"),
  newKey("ES256", "ec"),
  newKey("ES256", "enc"),
]);

describe("with an identity provider", async () => {
  const shared = { kty: "oct", kid: "oct", k: Buffer.from(SECRET).toString("base64url") };
  const others = [{ kty: "future", kid: "future" }, { ...forEncryption.jwk, use: "enc" }, shared];
  const { server } = await behindProvider([...others, rsa.jwk, ec.jwk, ed.jwk]);

  test.for([rsa, ec, ed])("a token signed with $alg is read by the mapped claims", async (key) => {
    expect(await me(server, sign(key, { role: "propose", aud: ["other", "artifactr"], tenant: "unmapped" }))).toEqual({
      status: 200,
      tenant: "acme",
      actor: { kind: "user", id: "u1", name: "ann@example.test" },
      access: "propose",
    });
  });

  test.for([
    [["team-*", "solo"], { "team-a": 200, solo: 200, "solo-2": 403, "TEAM-a": 403 }],
    ["w?", { w1: 200, w12: 403 }],
    [undefined, { any: 403 }],
  ] as const)("the workspaces claim %j opens what it matches", async ([groups, expected]) => {
    const bearer = await sign(ec, { "https://example.test/groups": groups, workspaces: ["*"] });
    for (const [workspace, status] of Object.entries(expected)) {
      expect((await new Client(server.url, workspace, bearer).request("snapshot")).status, workspace).toBe(status);
    }
  });

  const symmetric = (kid: string, secret: string) => sign({ alg: "HS256", kid, privateKey: Buffer.from(secret) });
  test.for([
    ["for another audience", () => sign(ec, { aud: "other" }), "audience"],
    ["with no audience", () => sign(ec, { aud: undefined }), "`aud`"],
    ["of another issuer", () => sign(ec, { iss: `${ISSUER}.other` }), "issuer"],
    ["with no issuer", () => sign(ec, { iss: undefined }), "`iss`"],
    ["that expired a second ago", () => sign(ec, { exp: inSeconds(-1) }), "expired"],
    ["with no expiry", () => sign(ec, { exp: undefined }), "`exp`"],
    ["that is not valid yet", () => sign(ec, { nbf: inSeconds(3000) }), "not valid yet"],
    ["with no subject", () => sign(ec, { sub: undefined }), "`sub`"],
    ["with no tenant", () => sign(ec, { org: {} }), "/org/id"],
    ["with an unknown access level", () => sign(ec, { role: "admin" }), "`role`"],
    ["that claims to be a thread's agent", () => sign(ec, { kind: "agent" }), "`kind`"],
    ["signed with a stranger's key under a listed id", () => sign(stranger), "signature"],
    ["that brings its own key", () => sign(stranger, {}, { jwk: stranger.jwk }), "signature"],
    ["signed with one listed key under another's id", () => sign({ ...ec, kid: "rsa" }), "does not list"],
    ["that names no key, of several", () => sign({ ...ec, kid: undefined }), "does not list"],
    ["signed with a key for encryption", () => sign(forEncryption), "does not list"],
    ["signed with the public key as a secret", async () => symmetric("rsa", await exportSPKI(rsa.publicKey)), "HS256"],
    ["signed with a secret that the provider lists", () => symmetric("oct", SECRET), "HS256"],
    ["with no signature", async () => new UnsecuredJWT({ ...CLAIMS, exp: inSeconds(3600) }).encode(), "JWT"],
  ] as const)("a token %s is refused with the cause", async ([, make, cause]) => {
    expect(await me(server, make())).toEqual(refusal(cause));
  });

  test("an MCP client finds from the 401 where to sign in", async () => {
    const response = await fetch(`${server.url}/mcp`, { method: "POST" });
    const { resourceMetadataUrl } = extractWWWAuthenticateParams(response);
    expect([response.status, resourceMetadataUrl?.origin]).toEqual([401, server.url]);
    for (const options of [{ resourceMetadataUrl }, {}]) {
      const metadata = await discoverOAuthProtectedResourceMetadata(`${server.url}/mcp`, options);
      expect(metadata).toMatchObject({ resource: `${server.url}/mcp`, authorization_servers: [ISSUER] });
    }
  });
});

describe("a provider's keys", async () => {
  const { provider, server } = await behindProvider([ec.jwk]);
  const answered = (key: Json, status: number) =>
    eventually(async () => (await me(server, sign(key))).status === status, `status ${status}`);

  test("are followed through an outage and a rotation, with few fetches", async () => {
    provider.isUp = false;
    expect(await me(server, sign(ec))).toMatchObject({ status: 503, detail: { type: "unavailable" } });
    provider.isUp = true;
    await answered(ec, 200);

    provider.isUp = false;
    await answered(ed, 503);
    expect((await me(server, sign(ec))).status).toBe(200);

    Object.assign(provider, { isUp: true, keys: [ed.jwk] });
    await answered(ed, 200);
    expect(await me(server, sign(ec))).toEqual(refusal("does not list"));

    const [before, started] = [provider.fetches, performance.now()];
    await Promise.all(Array.from({ length: 30 }, (_, n) => me(server, sign({ ...ec, kid: `unknown-${n}` }))));
    expect(provider.fetches - before).toBeLessThanOrEqual(1 + (performance.now() - started) / 2000);
  });
});

describe("with a secret and fixed tokens", async () => {
  const config = `
    [auth.jwt]
    secret_env = "SIGNING_SECRET"
    tenant = "only"

    [[auth.tokens]]
    token_env = "BACKEND_TOKEN"
    tenant = "ops"
    actor = { kind = "system", name = "backend" }
    workspaces = ["*"]
    access = "read"`;
  const server = await serve({ config, env: { SIGNING_SECRET: SECRET, BACKEND_TOKEN: "backend-token" } });

  test("each kind of token is its caller, and a configured tenant overrides the claim", async () => {
    const backend = { status: 200, tenant: "ops", actor: { kind: "system", name: "backend" }, access: "read" };
    expect(await me(server, "backend-token")).toEqual(backend);
    expect(await me(server, token("alice"))).toMatchObject({ tenant: "only", actor: { id: "alice" }, access: "write" });
  });

  test.for([
    ["the start of a fixed token", async () => "backend-toke", "not known"],
    ["another secret's token", () => sign({ alg: "HS256", privateKey: Buffer.from(`${SECRET}!`) }), "signature"],
    ["a provider's token", () => sign(ec), "ES256"],
    ["a token meant for some audience", () => token("alice", { aud: "other" }), "audience"],
  ] as const)("%s is refused with the cause", async ([, make, cause]) => {
    expect(await me(server, make())).toEqual(refusal(cause));
  });

  test("MCP clients are sent to no sign-in page", async () => {
    const response = await fetch(`${server.url}/mcp`, { method: "POST" });
    expect([response.status, response.headers.get("www-authenticate")]).toEqual([401, "Bearer"]);
    expect((await fetch(`${server.url}/.well-known/oauth-protected-resource`)).status).toBe(404);
  });
});
