/**
 * A rule-based agent that speaks AG-UI, for trying artifactr without a model and for writing your own.
 *
 *     node agent.mjs 7401
 *     artifactr serve --model ag-ui:http://127.0.0.1:7401
 *
 * It keeps no state. Each request holds the thread's history, and is answered with one step: some
 * words, and perhaps a tool call. The server makes the call and asks again with the result.
 */

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

/**
 * @typedef {{ role: string, content?: string, toolCalls?: { id: string }[] }} Message
 * @typedef {{ threadId: string, runId: string, messages: Message[], context: { value: string }[],
 *   resume?: { interruptId: string, payload?: { approved?: boolean } }[] }} Input
 * @typedef {{ say?: string, tool?: string, args?: object, needsApproval?: boolean }} Step
 * @typedef {Generator<Step, string, string>} Steps Yields tool calls, is given their results, and returns its last words.
 */

const HELP = `I am a rule-based agent, not a language model. I understand these requests:

- **draft** *a topic*: I create a document.
- **add a section on** *a topic*: I edit the document that this thread follows.
- **plan** *a topic*: I propose a plan for you to review.
- **ask**: I wait for your answer to a question.
- **publish**: I wait for your approval.`;

/** @type {[RegExp, (topic: string, focus: string[]) => Steps][]} */
const RULES = [
  [/^draft\s+(.+)/i, draft],
  [/^add a section (?:on|about)\s+(.+)/i, addSection],
  [/^plan\s+(.+)/i, plan],
  [/^ask\b/i, ask],
  [/^publish\b/i, publish],
];

/** @param {string} topic @returns {Steps} */
function* draft(topic) {
  const title = capitalized(topic);
  const text = `# ${title}\n\n## Goal\n\nSay what this is for.\n\n## Open questions\n\n- Who decides?\n- By when?\n`;
  const args = { kind: "doc", data: { title, text } };
  return report(yield { say: `I will draft an outline for “${title}”.`, tool: "create_artifact", args });
}

/** @param {string} topic @param {string[]} focus @returns {Steps} */
function* addSection(topic, focus) {
  const listed = yield { tool: "list_artifacts", args: { kind: "doc" } };
  const ids = listed.split("\n").flatMap((line) => (line.startsWith("{") ? [String(JSON.parse(line).id)] : []));
  const artifact_id = ids.filter((id) => focus.includes(id)).at(-1) ?? ids.at(-1);
  if (!artifact_id) return "There is no document yet. Ask me to **draft** one.";

  const [, data = "{}", more] = (yield { tool: "read_artifact", args: { artifact_id } }).split("\n");
  if (more) return "That document is too long for me to read at once.";
  const text = String(JSON.parse(data).text ?? "");
  // An edit names a passage that occurs once, so that it still fits if others have written elsewhere.
  const lines = text.split(/^/m);
  let old = "";
  while (lines.length > 0 && text.indexOf(old) !== text.lastIndexOf(old)) old = lines.pop() + old;
  const section = `## ${capitalized(topic)}\n\nWrite what the team knows about ${topic}.\n`;
  const args = { artifact_id, old, new: old ? `${old.trimEnd()}\n\n${section}` : section };
  const summary = `Add a section on ${topic}`;
  return report(yield { say: "I will add it at the end.", tool: "edit_text", args: { ...args, summary } });
}

/** @param {string} topic @returns {Steps} */
function* plan(topic) {
  const tasks = {
    1: { title: `Agree on the scope of ${topic}` },
    2: { title: "Build a first version" },
    3: { title: "Review it with the team" },
  };
  const args = { kind: "plan", data: { goal: capitalized(topic), tasks } };
  return report(yield { say: "I will start with three tasks.", tool: "create_artifact", args });
}

/** @returns {Steps} */
function* ask() {
  const args = { question: "Who is this for?", choices: ["The team", "Customers", "Everyone"] };
  return `You answered: ${yield { tool: "ask_user", args }}`;
}

/** A tool of the agent's own, which the server knows nothing of. @returns {Steps} */
function* publish() {
  const verdict = yield { say: "I need approval for that.", tool: "publish", args: {}, needsApproval: true };
  return verdict === "approved"
    ? "Approved. An agent of your own would publish now; I have nowhere to publish to."
    : "Declined, so nothing is published.";
}

/** @param {string} text */
const capitalized = (text) => text.replace(/^./u, (first) => first.toUpperCase());

/** @param {string} result What the server said of a change. */
function report(result) {
  if (result.startsWith("Artifact")) return "Done. You can edit it too.";
  return result.includes("this is proposal") ? "It is a proposal, for you to review." : `That was refused: ${result}`;
}

/** Replays the latest request's rule with the results so far, to find what comes next. @param {Input} input @returns {Step} */
function nextStep({ messages, context, resume = [] }) {
  let request = "";
  /** @type {string[]} */
  let results = [];
  for (const { role, content = "", toolCalls = [] } of messages) {
    if (role === "tool") results.push(content);
    const answer = resume.find(({ interruptId }) => interruptId === toolCalls[0]?.id);
    if (answer) results.push(answer.payload?.approved ? "approved" : "declined");
    // The server's notes on what changed are user messages too. A person's start with their name.
    const said = content.startsWith("[Workspace notes") ? "" : content.replace(/^.*?: /, "");
    // A message that answered a question is also that call's result, and no new request.
    if (role === "user" && said && said !== results.at(-1)) [request, results] = [said.trim(), []];
  }
  const rule = RULES.find(([pattern]) => pattern.test(request));
  if (!rule) return { say: HELP };
  const focus = /^This thread follows the artifacts (.*)\.$/m.exec(context.at(-1)?.value ?? "")?.[1] ?? "[]";
  const steps = rule[1](rule[0].exec(request)?.[1] ?? "", JSON.parse(focus));
  const step = results.reduce((last, result) => (last.done ? last : steps.next(result)), steps.next());
  return step.done ? { say: step.value } : step.value;
}

/** One step as AG-UI events. @param {Input} input @returns {AsyncGenerator<object>} */
async function* events(input) {
  const { threadId, runId } = input;
  const { say, tool, args, needsApproval } = nextStep(input);
  const [messageId, toolCallId] = [randomUUID(), randomUUID()];
  yield { type: "RUN_STARTED", threadId, runId };
  if (say) {
    yield { type: "TEXT_MESSAGE_START", messageId, role: "assistant" };
    for (const delta of say.split(/(?<=\s)/)) yield await sleep(15, { type: "TEXT_MESSAGE_CONTENT", messageId, delta });
    yield { type: "TEXT_MESSAGE_END", messageId };
  }
  if (tool) {
    yield { type: "TOOL_CALL_START", toolCallId, toolCallName: tool };
    yield { type: "TOOL_CALL_ARGS", toolCallId, delta: JSON.stringify(args) };
    yield { type: "TOOL_CALL_END", toolCallId };
  }
  const interrupts = [{ id: toolCallId, reason: "tool_call", toolCallId }];
  const outcome = needsApproval ? { type: "interrupt", interrupts } : { type: "success" };
  yield { type: "RUN_FINISHED", threadId, runId, outcome };
}

const server = createServer(async (request, response) => {
  response.writeHead(200, { "content-type": "text/event-stream" });
  /** @param {object} event */
  const send = (event) => response.write(`data: ${JSON.stringify(event)}\n\n`);
  try {
    for await (const event of events(/** @type {Input} */ (await json(request)))) {
      if (response.destroyed) return; // The run was stopped.
      send(event);
    }
  } catch (error) {
    send({ type: "RUN_ERROR", message: String(error) });
  }
  response.end();
});

server.on("error", (error) => {
  console.error(`The example agent cannot listen (${error.message}). Give it another port, or 0 for any.`);
  process.exitCode = 1;
});
server.listen(Number(process.argv[2] ?? 7401), "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`The example agent is listening on http://127.0.0.1:${port}`);
});
