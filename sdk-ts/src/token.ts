import type { Token } from "./options.js";

export async function ask(token: Token): Promise<string> {
  const value = typeof token === "string" ? token : await token();
  if (typeof value !== "string") throw new TypeError(`the \`token\` function returned ${value}`);
  return value;
}

/** Whom a JWT names. This only picks a place in storage: the server checks the signature. */
export function claimedUser(token: string): string | undefined {
  try {
    const { iss, tenant, sub } = JSON.parse(atob((token.split(".")[1] ?? "").replace(/-/g, "+").replace(/_/g, "/")));
    return sub === undefined ? undefined : JSON.stringify([iss, tenant, sub]);
  } catch {
    return undefined;
  }
}

/** A name for a token's user that does not give the token away. */
export async function userOf(token: string, { subtle }: Crypto): Promise<string> {
  const hash = async () => new Uint8Array(await subtle.digest("SHA-256", new TextEncoder().encode(token)));
  return claimedUser(token) ?? btoa(String.fromCharCode(...(await hash())));
}
