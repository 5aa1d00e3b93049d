/** Sockets, streams and requests. It reports what happened, and gives up on what takes too long. */

import { createParser } from "eventsource-parser";
import { describe } from "./errors.js";
import type { Effect, Input } from "./generated/wire.js";
import type { Frame, Platform } from "./platform.js";

type NetworkEffect = Extract<Effect, { type: "open_socket" | "open_stream" | "send" | "fetch" | "abandon" }>;
type Of<Type> = Extract<NetworkEffect, { type: Type }>;

interface NetworkEvents {
  token(): Promise<string>;
  frame(connection: number, frame: Frame): void;
  input(input: Input): void;
}

/** How long a response may take to start, besides the time that its request's body needs on a slow link. */
const RESPOND_WITHIN_MS = 20_000;
const SLOWEST_BYTES_PER_MS = 10;
const FINISH_WITHIN_MS = 60_000;

export class Network {
  private readonly open = new Map<number, AbortController>();
  private readonly sockets = new Map<number, WebSocket>();
  private streamToken = "";

  constructor(
    private readonly base: () => string,
    private readonly platform: Platform,
    private readonly events: NetworkEvents,
  ) {}

  apply(effect: NetworkEffect): void {
    switch (effect.type) {
      case "open_socket":
      case "open_stream":
        void this.run(
          effect.connection,
          (abort) => (effect.type === "open_socket" ? this.socket(effect, abort) : this.stream(effect, abort)),
          (code, reason) => ({ type: "closed", connection: effect.connection, code, reason }),
        );
        break;
      case "fetch":
        void this.run(
          effect.request,
          (abort) => this.fetch(effect, abort),
          (status, body) => ({ type: "fetched", request: effect.request, status, body }),
        );
        break;
      case "send":
        this.sockets.get(effect.connection)?.send(effect.text);
        break;
      case "abandon":
        this.abandon(effect.handle);
    }
  }

  close(): void {
    for (const handle of this.open.keys()) this.abandon(handle);
  }

  private abandon(handle: number): void {
    this.open.get(handle)?.abort();
    this.open.delete(handle);
    this.sockets.delete(handle);
  }

  /** Reports how `work` ended, unless it was abandoned. */
  private async run(
    handle: number,
    work: (abort: AbortController) => Promise<[number, string]>,
    ending: (code: number, text: string) => Input,
  ): Promise<void> {
    const abort = new this.platform.host.AbortController();
    this.open.set(handle, abort);
    const [code, text] = await work(abort).catch((error): [number, string] => [0, describe(error)]);
    if (!this.open.has(handle)) return;
    this.abandon(handle);
    this.events.input(ending(code, text));
  }

  private async socket({ connection, path, hello }: Of<"open_socket">, { signal }: AbortController) {
    const token = await this.events.token();
    signal.throwIfAborted();
    const url = `${this.base().replace("http", "ws")}/${path}`;
    const socket = this.platform.openSocket(url, String(hello.protocol), (frame) =>
      this.events.frame(connection, frame),
    );
    signal.addEventListener("abort", () => (socket.terminate ? socket.terminate() : socket.close()));
    socket.onopen = () => {
      this.sockets.set(connection, socket);
      socket.send(JSON.stringify({ ...hello, token }));
    };
    return new Promise<[number, string]>((resolve) => {
      socket.onclose = ({ code, reason }) => resolve([code, reason]);
      socket.onerror = (event) => resolve([0, "message" in event ? String(event.message) : ""]);
    });
  }

  private async stream({ connection, path }: Of<"open_stream">, abort: AbortController): Promise<[number, string]> {
    const token = await this.events.token();
    abort.signal.throwIfAborted();
    this.streamToken = token;
    const response = await this.request(path, null, token, abort);
    if (!response.ok || !response.body) return [response.status, await response.text()];
    const parser = createParser({ onEvent: ({ data }) => this.events.frame(connection, data) });
    const [reader, decoder] = [response.body.getReader(), new TextDecoder()];
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      parser.feed(decoder.decode(chunk.value, { stream: true }));
      this.events.input({ type: "alive", connection });
    }
    return [0, "the stream ended"];
  }

  private async fetch({ path, body }: Of<"fetch">, abort: AbortController): Promise<[number, string]> {
    // A command goes with the token that the stream's welcome vouched for. A newer one may be another user's.
    const response = await this.request(path, body, body ? this.streamToken : await this.events.token(), abort);
    const timer = setTimeout(() => abort.abort(new Error("the response stalled")), FINISH_WITHIN_MS);
    return [response.status, await response.text().finally(() => clearTimeout(timer))];
  }

  private request(path: string, body: string | null, token: string, abort: AbortController): Promise<Response> {
    const headers = { authorization: `Bearer ${token}`, ...(body && { "content-type": "application/json" }) };
    const patience = RESPOND_WITHIN_MS + (body?.length ?? 0) / SLOWEST_BYTES_PER_MS;
    const timer = setTimeout(() => abort.abort(new Error("no response came in time")), patience);
    return this.platform.host
      .fetch(`${this.base()}/${path}`, {
        method: body ? "POST" : "GET",
        headers,
        body,
        signal: abort.signal,
        cache: "no-store",
      })
      .finally(() => clearTimeout(timer));
  }
}
