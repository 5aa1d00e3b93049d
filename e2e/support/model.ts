/**
 * A scripted model, in OpenAI's and Anthropic's streaming formats.
 *
 *     const model = await Model.start();
 *     const server = await Server.start({ config: model.config("openai") });
 *     const gate = new Gate();
 *     const script = model.script([call("read_artifact", { artifact_id: "a" }), ["Half ", gate, "and half."]]);
 *     // post a message, then:
 *     await gate.reached;
 *     gate.open();
 *     script.requests[1].last; // the tool's result
 */

import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { Json } from "./client.ts";
import {
  type Call,
  FORMATS,
  flawIn,
  type Message,
  type Provider,
  type Streaming,
  type Thought,
} from "./model-formats.ts";

export { type Provider, USAGE } from "./model-formats.ts";
export const PROVIDERS: Provider[] = ["openai", "anthropic"];
export const API_KEY = "sk-scripted-0123456789";

/** Holds a stream open at its place in a reply, until the test opens it. */
export class Gate {
  open!: () => void;
  arrive!: () => void;
  readonly opened = new Promise<void>((resolve) => {
    this.open = resolve;
  });
  /** Resolves once all that comes before the gate has been sent. */
  readonly reached = new Promise<void>((resolve) => {
    this.arrive = resolve;
  });
}

/** A string is one text delta. `raw` is sent as it is. `cut` ends the response early, or resets its connection. */
export type Step = string | Call | Thought | { redacted: string } | Gate | { raw: string } | { cut: "end" | "reset" };
type Refusal = { status: number; message?: string; headers?: Record<string, string> };
type Stream = Streaming & { steps: Iterable<Step> | AsyncIterable<Step> };
type Answer = Step | Step[] | Stream | Refusal;
export type Reply = Answer | ((request: ModelRequest) => Answer | Promise<Answer>);

export const call = (name: string, args: Json = {}, id?: string): Call => ({ call: name, args, id });

export interface ModelRequest {
  provider: Provider;
  url?: string;
  headers: IncomingHttpHeaders;
  body: Json;
  system: string;
  messages: Message[];
  tools: string[];
  /** The text of the last message. */
  last: string;
  /** Resolves when the response has ended, or the server has hung up. */
  closed: Promise<unknown>;
}

export interface Script {
  /** The requests that it has answered. */
  requests: ModelRequest[];
}

export class Model {
  /** Every request so far. */
  readonly requests: ModelRequest[] = [];
  /** What was wrong with each history that was refused. */
  readonly flaws: string[] = [];
  /** The reply when no script has one left. */
  otherwise: Reply = "Done.";
  private scripts: (Script & { replies: Reply[]; cue: string })[] = [];
  private calls = 0;
  private http = createServer((request, response) => {
    this.answer(request, response).catch((error) => response.destroy(error));
  });

  static async start(): Promise<Model> {
    const model = new Model();
    await once(model.http.listen(0, "127.0.0.1"), "listening");
    return model;
  }

  get url(): string {
    return `http://127.0.0.1:${(this.http.address() as AddressInfo).port}/v1`;
  }

  /** The `[agent]` table, with `more` of its lines. */
  config(provider: Provider = "openai", more = ""): string {
    return `[agent]\nprovider = "${provider}"\nmodel = "scripted"\nbase_url = "${this.url}"\napi_key = "${API_KEY}"\n${more}\n`;
  }

  /** Gives these replies in turn. A request goes to the newest script whose `cue` is in one of its messages. */
  script(replies: Reply[], cue = ""): Script {
    const script = { replies: [...replies], cue, requests: [] };
    this.scripts.unshift(script);
    return script;
  }

  /** Stops it. A history that a real provider would have refused fails the test. */
  async close(): Promise<void> {
    this.http.close().closeAllConnections();
    await once(this.http, "close");
    if (this.flaws.length > 0) throw new Error(`The model was sent a bad history: ${this.flaws.join("; ")}`);
  }

  private async answer(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const provider = PROVIDERS.find((provider) => FORMATS[provider].path === incoming.url?.split("?")[0]);
    if (!provider) return refuse(response, { status: 404, message: `there is no ${incoming.url}` });
    const closed = new Promise((resolve) => response.on("close", resolve));
    const body = await json(incoming);
    const read = FORMATS[provider].read(body);
    const request = {
      provider,
      url: incoming.url,
      headers: incoming.headers,
      body,
      ...read,
      last: read.messages.at(-1)?.text ?? "",
      closed,
    };
    this.requests.push(request);
    const flaw = flawIn(request.messages);
    if (flaw) {
      this.flaws.push(flaw);
      return refuse(response, { status: 400, message: flaw });
    }
    const script = this.scripts.find(({ cue }) => request.messages.some(({ text }) => text.includes(cue)));
    script?.requests.push(request);
    const reply = script?.replies.shift() ?? this.otherwise;
    const answer = typeof reply === "function" ? await reply(request) : reply;
    if (typeof answer === "object" && "status" in answer) return refuse(response, answer);
    const stream = typeof answer === "object" && "steps" in answer ? answer : { steps: [answer].flat() };
    await this.stream(request, stream, response);
  }

  private async stream({ provider, closed }: ModelRequest, reply: Stream, response: ServerResponse): Promise<void> {
    const encoder = FORMATS[provider].encode(reply);
    const send = (bytes: string) => Promise.race([new Promise((resolve) => response.write(bytes, resolve)), closed]);
    response.writeHead(200, { "content-type": "text/event-stream" });
    await send(encoder.start());
    for await (const step of reply.steps) {
      if (response.destroyed) return;
      if (typeof step === "string") await send(encoder.text(step));
      else if (step instanceof Gate) {
        step.arrive();
        await Promise.race([step.opened, closed]);
      } else if ("thinking" in step) await send(encoder.thought(step));
      else if ("redacted" in step) await send(encoder.redacted(step.redacted));
      else if ("raw" in step) await send(step.raw);
      else if ("cut" in step) return void (step.cut === "end" ? response.end() : response.destroy());
      else await send(encoder.call(step.id ?? `call_${++this.calls}`, step.call, halves(step.args)));
    }
    response.end(encoder.end());
  }
}

/** Arguments come in pieces that are no JSON by themselves. */
function halves(args: Json): string[] {
  const chars = [...(typeof args === "string" ? args : JSON.stringify(args))];
  const middle = chars.length >> 1;
  return [chars.slice(0, middle).join(""), chars.slice(middle).join("")].filter(Boolean);
}

function refuse(response: ServerResponse, { status, message = "scripted refusal", headers }: Refusal): void {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify({ type: "error", error: { type: "api_error", message } }));
}
