/** The REST API, typed by its OpenAPI document. It loads no wasm. */

import createClient, { type Client, type ClientOptions } from "openapi-fetch";
import type { paths } from "./generated/openapi.js";
import type { Token } from "./options.js";
import { ask } from "./token.js";

export type { components, operations, paths } from "./generated/openapi.js";

export type RestClient = Client<paths>;

export interface RestOptions extends Omit<ClientOptions, "baseUrl"> {
  /** The server, as in `http://127.0.0.1:7400`. */
  url: string;
  /** A function is asked at each request. */
  token: Token;
}

export function createRestClient({ url, token, ...options }: RestOptions): RestClient {
  const client = createClient<paths>({ baseUrl: url, ...options });
  client.use({
    async onRequest({ request }) {
      request.headers.set("authorization", `Bearer ${await ask(token)}`);
    },
  });
  return client;
}
