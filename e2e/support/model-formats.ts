/** The two providers' wire formats: how a request reads, and how a reply is streamed. */

import type { Json } from "./client.ts";

export type Provider = "openai" | "anthropic";

export interface Call {
  call: string;
  /** An object, or the very text to send. */
  args: Json;
  id?: string;
}

export interface Thought {
  thinking: string;
  signature?: string;
}

/** A message of the history, whichever format it came in. */
export interface Message {
  role: "user" | "assistant" | "tool";
  text: string;
  /** The ids of the calls that an assistant message makes. */
  calls: string[];
  /** The id of the call that a tool message answers. */
  answers?: string;
}

export interface Streaming {
  /** The finish reason, if not the usual one. */
  finish?: string;
  /** OpenAI's format only: what each tool call's deltas give as `index`. */
  index?: "missing" | "zero";
  usage?: { input: number; output: number };
}

/** One reply's stream. Each method gives the bytes to send next. */
export interface Encoder {
  start(): string;
  text(delta: string): string;
  thought(thought: Thought): string;
  /** Thinking that only the provider can read. */
  redacted(data: string): string;
  call(id: string, name: string, pieces: string[]): string;
  end(): string;
}

export const USAGE = { input: 11, output: 7 };

const textOf = (content: Json): string =>
  Array.isArray(content) ? content.map((block) => block.text ?? "").join("") : (content ?? "");

function readOpenAi(body: Json) {
  const isSystem = (message: Json) => ["system", "developer"].includes(message.role);
  const read = (message: Json): Message => ({
    role: message.role,
    text: textOf(message.content),
    calls: (message.tool_calls ?? []).map((call: Json) => call.id),
    answers: message.tool_call_id,
  });
  return {
    system: textOf(body.messages.find(isSystem)?.content),
    messages: body.messages.filter((message: Json) => !isSystem(message)).map(read) as Message[],
    tools: (body.tools ?? []).map((tool: Json) => tool.function.name) as string[],
  };
}

function readAnthropic(body: Json) {
  const read = ({ role, content }: Json): Message[] => {
    const blocks = (type: string): Json[] => (Array.isArray(content) ? content.filter((b) => b.type === type) : []);
    const results = blocks("tool_result").map(
      (result): Message => ({ role: "tool", text: textOf(result.content), calls: [], answers: result.tool_use_id }),
    );
    const own = { role, text: textOf(content), calls: blocks("tool_use").map((use) => use.id) };
    return results.length > 0 && !own.text ? results : [...results, own];
  };
  return {
    system: textOf(body.system),
    messages: body.messages.flatMap(read) as Message[],
    tools: (body.tools ?? []).map((tool: Json) => tool.name) as string[],
  };
}

function encodeOpenAi({ finish, index, usage = USAGE }: Streaming): Encoder {
  let calls = 0;
  const frame = (fields: Json) =>
    `data: ${JSON.stringify({ id: "chatcmpl-1", object: "chat.completion.chunk", model: "scripted", ...fields })}\n\n`;
  const delta = (delta: Json, finish_reason: string | null = null) =>
    frame({ choices: [{ index: 0, delta, finish_reason }] });
  return {
    start: () => delta({ role: "assistant", content: "" }),
    text: (content) => delta({ content }),
    thought: ({ thinking }) => delta({ reasoning_content: thinking }),
    redacted: (data) => delta({ reasoning_details: [{ type: "reasoning.encrypted", data }] }),
    call(id, name, pieces) {
      const place = { missing: {}, zero: { index: 0 }, own: { index: calls++ } }[index ?? "own"];
      const first = { id, type: "function", function: { name, arguments: "" } };
      const entries = [first, ...pieces.map((piece) => ({ function: { arguments: piece } }))];
      return entries.map((entry) => delta({ tool_calls: [{ ...place, ...entry }] })).join("");
    },
    end: () =>
      [
        delta({}, finish ?? (calls > 0 ? "tool_calls" : "stop")),
        frame({ choices: [], usage: { prompt_tokens: usage.input, completion_tokens: usage.output } }),
        "data: [DONE]\n\n",
      ].join(""),
  };
}

function encodeAnthropic({ finish, usage = USAGE }: Streaming): Encoder {
  let [index, open, called] = [-1, "", false];
  const frame = (type: string, fields: Json = {}) => `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
  const close = () => (open ? frame("content_block_stop", { index }) : "");
  const delta = (delta: Json) => frame("content_block_delta", { index, delta });
  const enter = (block: Json) => {
    if (block.type === open && open !== "tool_use") return "";
    const closing = close();
    open = block.type;
    return closing + frame("content_block_start", { index: ++index, content_block: block });
  };
  const message = { id: "msg_1", type: "message", role: "assistant", model: "scripted", content: [] };
  return {
    start: () => frame("message_start", { message: { ...message, usage: { input_tokens: usage.input } } }),
    text: (text) => enter({ type: "text", text: "" }) + delta({ type: "text_delta", text }),
    thought: ({ thinking, signature }) =>
      enter({ type: "thinking", thinking: "" }) +
      delta({ type: "thinking_delta", thinking }) +
      (signature ? delta({ type: "signature_delta", signature }) : ""),
    redacted: (data) => enter({ type: "redacted_thinking", data }),
    call(id, name, pieces) {
      called = true;
      const start = enter({ type: "tool_use", id, name, input: {} });
      return start + pieces.map((partial_json) => delta({ type: "input_json_delta", partial_json })).join("");
    },
    end() {
      const stop = { stop_reason: finish ?? (called ? "tool_use" : "end_turn") };
      const last = frame("message_delta", { delta: stop, usage: { output_tokens: usage.output } });
      return close() + last + frame("message_stop");
    },
  };
}

export const FORMATS = {
  openai: { path: "/v1/chat/completions", read: readOpenAi, encode: encodeOpenAi },
  anthropic: { path: "/v1/messages", read: readAnthropic, encode: encodeAnthropic },
};

/** Why a provider would refuse this history, if it would. */
export function flawIn(messages: Message[]): string | undefined {
  const [ids, owed] = [new Set<string>(), new Set<string>()];
  for (const { role, text, calls, answers = "" } of messages) {
    if (role === "tool" && !owed.delete(answers)) return `the tool result ${answers} follows no call`;
    if (role !== "tool" && owed.size > 0) break;
    if (role !== "tool" && !text.trim() && calls.length === 0) return "a message is empty";
    for (const id of calls) {
      if (ids.has(id)) return `the tool call id ${id} is used twice`;
      ids.add(id);
      owed.add(id);
    }
  }
  if (owed.size > 0) return `the tool calls ${[...owed]} have no result`;
  if (messages[0]?.role !== "user") return "the first message is not the user's";
  return messages.at(-1)?.role === "assistant" ? "the last message is the assistant's" : undefined;
}
