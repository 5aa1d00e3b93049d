// Generated from the Rust types by `make generate`. Do not edit.

/**
 * How much a caller may do in a workspace. Each level includes those before it.
 */
export type Access = "read" | "propose" | "write";

/**
 * A run that is running.
 */
export type ActiveRun = { run_id: RunId, thread_id: ThreadId, };

/**
 * The author of an event.
 */
export type Actor = { "kind": "user", id: ActorId, name: string | null, } | { "kind": "agent", thread_id: ThreadId, run_id: RunId | null, name: string, on_behalf_of: Actor | null, } | { "kind": "external_agent", client_id: ActorId, name: string | null, on_behalf_of: Actor | null, } | { "kind": "system", name: string, } | { "kind": "evaluator", name: ActorId, version: string, };

/**
 * Who an actor is: a user's id, an agent's client id, an evaluator's name.
 */
export type ActorId = string;

/**
 * Answers a paused run's question, or decides its approval.
 */
export type AnswerDeferred = { run_id: RunId, 
/**
 * That of one of the run's `pending` requests.
 */
tool_call_id: string, 
/**
 * For a question, any JSON; for an approval, a reason if you have one.
 */
answer?: JsonValue | null, 
/**
 * For an approval.
 */
approved?: boolean | null, };

/**
 * Archives an artifact: it can still be read, and no longer be changed.
 */
export type ArchiveArtifact = { artifact_id: ArtifactId, base_version: number, thread_id?: ThreadId | null, 
/**
 * The id to use if this becomes a proposal.
 */
proposal_id?: ProposalId | null, };

/**
 * A typed, versioned JSON document.
 */
export type Artifact = { id: ArtifactId, kind: string, version: number, data: Data, updated_by: Actor, archived: boolean, 
/**
 * The `seq` of the event that created it. Lists are in this order.
 */
created_seq: number, };

/**
 * An artifact without its data.
 */
export type ArtifactHeader = { id: ArtifactId, kind: string, 
/**
 * The confirmed version that the data builds on; 0 until its creation is confirmed.
 */
version: number, archived: boolean, updated_by: Actor, created_seq: number, 
/**
 * Whether the data holds changes that the server has not confirmed.
 */
pending: boolean, };

/**
 * An artifact, within its workspace.
 */
export type ArtifactId = string;

/**
 * What a failed call tried to do.
 */
export type Attempted = { "type": "command", command: Command, } | { "type": "edit", artifact_id: ArtifactId, base: Data, data: Data, };

/**
 * A change to one artifact, as a proposal holds it.
 */
export type Change = { "type": "create_artifact" } & CreateArtifact | { "type": "edit_artifact" } & EditArtifact | { "type": "archive_artifact" } & ArchiveArtifact;

/**
 * What a client sends.
 */
export type ClientFrame = { "type": "hello" } & Hello | { "type": "command" } & CommandFrame | { "type": "ping" } | { "type": "presence", data: JsonValue, };

/**
 * A request to change a workspace.
 */
export type Command = { "type": "create_artifact" } & CreateArtifact | { "type": "edit_artifact" } & EditArtifact | { "type": "archive_artifact" } & ArchiveArtifact | { "type": "restore_artifact" } & RestoreArtifact | { "type": "propose_change" } & ProposeChange | { "type": "respond_to_proposal" } & RespondToProposal | { "type": "withdraw_proposal" } & WithdrawProposal | { "type": "create_thread" } & CreateThread | { "type": "rename_thread" } & RenameThread | { "type": "set_thread_mode" } & SetThreadMode | { "type": "set_focus" } & SetFocus | { "type": "post_message" } & PostMessage | { "type": "answer_deferred" } & AnswerDeferred | { "type": "give_feedback" } & GiveFeedback | { "type": "record_event" } & RecordEvent | { "type": "stop_run" } & StopRun | { "type": "watch_run" } & WatchRun;

/**
 * A command with its idempotency key.
 */
export type CommandFrame = { 
/**
 * Using it again changes nothing and returns the first result.
 */
command_id: CommandId, command: Command, };

/**
 * An idempotency key, within a workspace and a participant.
 */
export type CommandId = string;

/**
 * The one answer that a command gets, however often it is sent.
 */
export type CommandResult = { command_id: CommandId, ok: boolean, 
/**
 * What the command did, if `ok`.
 */
outcome: Outcome | null, 
/**
 * Why it did nothing, if not `ok`.
 */
rejection: Rejection | null, };

/**
 * `connecting` is the first attempt. After a failure it is `offline` until it has caught up again.
 */
export type ConnectionState = "connecting" | "online" | "offline" | "stopped" | "closed";

/**
 * Creates an artifact at version 1. Defaults that its type declares are filled in.
 */
export type CreateArtifact = { artifact_id?: ArtifactId | null, kind: string, data: Data, thread_id?: ThreadId | null, 
/**
 * The id to use if this becomes a proposal.
 */
proposal_id?: ProposalId | null, };

/**
 * Opens a thread.
 */
export type CreateThread = { 
/**
 * A name of your choice. One is made up if this is left out.
 */
thread_id?: ThreadId | null, title?: string | null, };

/**
 * An artifact's content: a JSON object, shared between the versions and views that hold it.
 */
export type Data = { [key in string]: number | string | boolean | Array<JsonValue> | { [key in string]: JsonValue } | null };

/**
 * A change to the value at `path`.
 */
export type DataChange = { "op": "set", path: Array<Step>, value: JsonValue, } | { "op": "remove", path: Array<Step>, } | { "op": "splice", path: Array<Step>, start: number, end: number, value: JsonValue, };

/**
 * What a person said to a deferred request.
 */
export type DeferredAnswer = { answer: JsonValue, approved: boolean | null, };

/**
 * A question takes an `answer`; an approval takes `approved`.
 */
export type DeferredKind = "question" | "approval";

/**
 * A tool call that waits for a person.
 */
export type DeferredRequest = { tool_call_id: string, tool_name: string, kind: DeferredKind, args: { [key in string]: JsonValue }, };

/**
 * Applies a patch to an artifact.
 */
export type EditArtifact = { artifact_id: ArtifactId, 
/**
 * The version that the patch was made on.
 */
base_version: number, patch: Patch, summary?: string | null, thread_id?: ThreadId | null, 
/**
 * The id to use if this becomes a proposal.
 */
proposal_id?: ProposalId | null, 
/**
 * Carry the edit over changes made since `base_version`, unless they overlap it.
 */
rebase?: boolean, };

/**
 * Something for the driver to do. Paths are relative to the workspace's URL.
 */
export type Effect = { "type": "open_socket", connection: number, path: string, hello: { [key in string]: JsonValue }, } | { "type": "open_stream", connection: number, path: string, } | { "type": "send", connection: number, text: string, } | { "type": "abandon", handle: number, } | { "type": "fetch", request: number, path: string, body: string | null, } | { "type": "wake_at", at: number, } | { "type": "outbox_changed" } | { "type": "cache_changed" } | { "type": "done", tickets: Array<number>, outcome: Outcome | null, } | { "type": "failed", tickets: Array<number>, problem: Problem, attempted: Attempted | null, } | { "type": "status", status: Status, } | { "type": "artifact", artifact: ArtifactHeader, changes: Array<DataChange>, } | { "type": "thread", thread: Thread, has_older: boolean, } | { "type": "proposal", proposal: Proposal, } | { "type": "run", run: Run, } | { "type": "items", thread_id: ThreadId, actors: Array<Actor>, rows: Array<Row>, } | { "type": "peer", peer: Peer, } | { "type": "gone", what: Place, };

/**
 * The kinds of thing that a rejection can name.
 */
export type Entity = "artifact" | "artifact type" | "artifact version" | "proposal" | "thread" | "message" | "run" | "running run" | "feedback type" | "deferred request" | "route";

/**
 * An event with its place in the log.
 */
export type Envelope = { 
/**
 * Its position in the workspace's log: from 1, with no gaps.
 */
seq: number, id: EventId, 
/**
 * When it was decided, in RFC 3339.
 */
ts: string, workspace_id: WorkspaceId, thread_id: ThreadId | null, run_id: RunId | null, actor: Actor, 
/**
 * The W3C trace context of the request that caused it.
 */
traceparent: string | null, 
/**
 * The command that caused it.
 */
command_id: CommandId | null, event: Event, };

/**
 * Something that happened in a workspace.
 */
export type Event = { "type": "thread_created", thread_id: ThreadId, title: string, } | { "type": "thread_renamed", thread_id: ThreadId, title: string, } | { "type": "thread_mode_changed", thread_id: ThreadId, mode: ThreadMode, } | { "type": "focus_changed", thread_id: ThreadId, artifact_ids: Array<ArtifactId>, } | { "type": "message_posted", thread_id: ThreadId, message_id: MessageId, content: string, run_id: RunId | null, kind: MessageKind, 
/**
 * The live part of the run that this message settles.
 */
part: number | null, } | { "type": "artifact_created", thread_id: ThreadId | null, run_id: RunId | null, artifact_id: ArtifactId, kind: string, version: number, data: Data, proposal_id: ProposalId | null, } | { "type": "artifact_changed", thread_id: ThreadId | null, run_id: RunId | null, artifact_id: ArtifactId, kind: string, version: number, patch: Patch, summary: string, proposal_id: ProposalId | null, } | { "type": "artifact_archived", thread_id: ThreadId | null, run_id: RunId | null, artifact_id: ArtifactId, kind: string, version: number, proposal_id: ProposalId | null, } | { "type": "proposal_created", thread_id: ThreadId | null, run_id: RunId | null, proposal_id: ProposalId, change: Change, rationale: string | null, } | { "type": "proposal_resolved", thread_id: ThreadId | null, run_id: RunId | null, proposal_id: ProposalId, decision: Verdict, proposed_by: Actor, artifact_id: ArtifactId, changes: Patch | null, reason: string | null, version: number | null, 
/**
 * Its author took it back.
 */
withdrawn: boolean, } | { "type": "run_started", run_id: RunId, thread_id: ThreadId, trigger: Trigger, trace_id: string | null, message_ids: Array<MessageId>, } | { "type": "tool_called", run_id: RunId, thread_id: ThreadId, tool_call_id: string, tool_name: string, args_summary: string, } | { "type": "tool_returned", run_id: RunId, thread_id: ThreadId, tool_call_id: string, status: ToolStatus, summary: string, tool_name: string, } | { "type": "run_paused", run_id: RunId, thread_id: ThreadId, requests: Array<DeferredRequest>, usage: Usage | null, } | { "type": "deferred_answered", run_id: RunId, thread_id: ThreadId, tool_call_id: string, answer: JsonValue, approved: boolean | null, } | { "type": "run_ended", run_id: RunId, thread_id: ThreadId, 
/**
 * `completed`, `stopped` or `failed`.
 */
status: RunStatus, usage: Usage | null, 
/**
 * What went wrong, in words.
 */
error: string | null, 
/**
 * What went wrong, as a code.
 */
reason: string | null, } | { "type": "feedback_given", feedback_type: string, target: FeedbackTarget, value: { [key in string]: JsonValue }, thread_id: ThreadId | null, run_id: RunId | null, } | { "type": "app_event", thread_id: ThreadId | null, run_id: RunId | null, name: string, data: JsonValue, };

/**
 * An event. With its `seq`, it tells one log from another.
 */
export type EventId = string;

/**
 * What feedback is about.
 */
export type FeedbackTarget = { "kind": "artifact", artifact_id: ArtifactId, version: number, } | { "kind": "thread", thread_id: ThreadId, } | { "kind": "turn", run_id: RunId, } | { "kind": "message", message_id: MessageId, thread_id: ThreadId, run_id?: RunId | null, };

/**
 * One thing that is wrong with a value.
 */
export type FieldError = { 
/**
 * The field at fault: a JSON Pointer into data, or the name of a field or parameter.
 */
path: string, message: string, };

/**
 * Records a judgement of a configured feedback type.
 */
export type GiveFeedback = { feedback_type: string, target: FeedbackTarget, value?: { [key in string]: JsonValue } | null, };

/**
 * The first frame of a connection.
 */
export type Hello = { protocol: string, 
/**
 * Send the events after this one.
 */
resume_after_seq: number, 
/**
 * The id of the event at `resume_after_seq`. If the log has another there, the client is reset.
 */
resume_after_id: EventId | null, 
/**
 * Send only what happens from now on.
 */
from_head: boolean, 
/**
 * Leave out the events of all other threads.
 */
threads: Array<ThreadId> | null, 
/**
 * Used when the upgrade had no `Authorization` header.
 */
token: string | null, 
/**
 * Show and see presence.
 */
presence: boolean, };

/**
 * Whom the token stands for.
 */
export type Identity = { tenant: TenantId, actor: Actor, access: Access, };

/**
 * Something that happened. Frames come in through [`Machine::frame`](crate::Machine::frame).
 */
export type Input = { "type": "restore", cache: string | null, outbox: Array<string>, } | { "type": "start" } | { "type": "wake" } | { "type": "alive", connection: number, } | { "type": "closed", connection: number, code: number, reason: string, } | { "type": "fetched", request: number, status: number, body: string, } | { "type": "send", ticket: number, command: Command, after_own: boolean, } | { "type": "edit", ticket: number, artifact_id: ArtifactId, changes: Array<DataChange>, 
/**
 * The fields of the data that the author read or wrote.
 */
touched: Array<string>, summary: string | null, thread_id: ThreadId | null, } | { "type": "load_older", ticket: number, thread_id: ThreadId, } | { "type": "presence", data: JsonValue, } | { "type": "close" };

/**
 * One thing in a thread.
 */
export type Item = { 
/**
 * It stays the same as a streamed or unsent message becomes a stored one.
 */
key: string, 
/**
 * Its `seq`, once it has one.
 */
order: number, actor: Actor, run_id: RunId | null, ts: string | null, body: ItemBody, };

/**
 * What an [`Item`] is.
 */
export type ItemBody = { "type": "message", id: MessageId | null, content: string, kind: MessageKind, progress: Progress, } | { "type": "thinking", content: string, } | { "type": "tool", id: string | null, name: string, arguments: string, status: ToolStatus | null, result: string | null, } | { "type": "ended", status: RunStatus, error: string | null, reason: string | null, };

export type JsonValue = number | string | boolean | Array<JsonValue> | { [key in string]: JsonValue } | null;

/**
 * Sizes past which input is refused.
 */
export type Limits = { 
/**
 * The most bytes in a frame or request body, and in an artifact's data as JSON. These may hold an eighth as many values.
 */
max_bytes: number, 
/**
 * The deepest nesting of objects and arrays in a value.
 */
max_depth: number, 
/**
 * The most operations or text edits in a patch.
 */
max_patch_ops: number, };

/**
 * A piece of a run's output. `part` is unique within the run, and `offset` counts the UTF-16
 * units of the part that came before `delta`, so a repeat is harmless.
 */
export type LiveEvent = { "type": "part_started", part: number, part_kind: PartKind, tool_name: string | null, } | { "type": "text_delta", part: number, delta: string, offset: number, } | { "type": "thinking_delta", part: number, delta: string, offset: number, } | { "type": "tool_args_delta", part: number, delta: string, offset: number, } | { "type": "part_ended", part: number, } | { "type": "draft", kind: string, data: Data, artifact_id: ArtifactId | null, } | { "type": "app_live", name: string, data: JsonValue, };

/**
 * A message, within its workspace.
 */
export type MessageId = string;

/**
 * A `message` is for the thread's agent too; a `notice` only informs people.
 */
export type MessageKind = "message" | "notice";

/**
 * How a machine is set up.
 */
export type Options = { 
/**
 * Follow only these threads.
 */
threads: Array<ThreadId> | null, presence: boolean, 
/**
 * The only transport to use. Without one it is WebSocket, and SSE where that is blocked.
 */
transport: Transport | null, 
/**
 * Whether asking for the token again can give another.
 */
token_refreshes: boolean, 
/**
 * The most commands that may wait.
 */
outbox_limit: number, 
/**
 * Random bits, for ids and jitter.
 */
seed: number, };

/**
 * A change to the stored outbox: `entry` is to be kept under `id`, or if null, `id` forgotten.
 */
export type OutboxWrite = { id: CommandId, entry: string | null, };

/**
 * What a command did. `seq` is that of its last event, or null if it wrote none.
 */
export type Outcome = { "type": "applied", seq: number | null, artifact_id: ArtifactId, version: number, } | { "type": "proposed", seq: number | null, proposal_id: ProposalId, } | { "type": "resolved", seq: number | null, proposal_id: ProposalId, decision: Verdict, version: number | null, } | { "type": "recorded", seq: number | null, 
/**
 * The run that a message or an answer started or resumed.
 */
run_id: RunId | null, 
/**
 * The thread that was created.
 */
thread_id: ThreadId | null, 
/**
 * The message that was posted.
 */
message_id: MessageId | null, };

/**
 * What a part of a run's output holds.
 */
export type PartKind = "text" | "thinking" | "tool_call";

/**
 * A change to an artifact's data.
 */
export type Patch = { "kind": "json_patch", ops: Array<{ [key in string]: JsonValue }>, } | { "kind": "text_edits", field?: string, edits: Array<TextEdit>, };

/**
 * What another connection shows.
 */
export type Peer = { peer: PeerId, actor: Actor, data: JsonValue, };

/**
 * One connection that shows presence.
 */
export type PeerId = string;

/**
 * Where something stands in the view.
 */
export type Place = { "kind": "artifact", id: ArtifactId, } | { "kind": "thread", id: ThreadId, } | { "kind": "proposal", id: ProposalId, } | { "kind": "run", id: RunId, } | { "kind": "item", thread_id: ThreadId, key: string, } | { "kind": "peer", id: PeerId, };

/**
 * Posts to a thread. A message starts, steers or resumes a run.
 */
export type PostMessage = { thread_id: ThreadId, 
/**
 * One is made up if this is left out.
 */
message_id?: MessageId | null, content: string, kind?: MessageKind | null, };

/**
 * Why something failed.
 */
export type Problem = { code: ProblemCode, message: string, 
/**
 * Set if the code is `rejected`.
 */
rejection: Rejection | null, };

/**
 * The kinds of [`Problem`].
 */
export type ProblemCode = "rejected" | "outbox_full" | "closed" | "unreachable" | "unauthenticated" | "forbidden" | "protocol" | "user_changed";

/**
 * How far a message has come.
 */
export type Progress = "unsent" | "streaming" | "stored";

/**
 * A change that waits for review, or once did.
 */
export type Proposal = { id: ProposalId, change: Change, proposed_by: Actor, rationale: string | null, status: ProposalStatus, thread_id: ThreadId | null, created_seq: number, 
/**
 * Who settled it.
 */
resolved_by: Actor | null, 
/**
 * The reason that they gave.
 */
reason: string | null, };

/**
 * A proposal, within its workspace.
 */
export type ProposalId = string;

/**
 * A proposal, with what accepting it would do now.
 */
export type ProposalPreview = { 
/**
 * The artifact's data if the proposal were accepted now.
 */
data: Data | null, 
/**
 * Why it cannot be accepted now.
 */
problem: Rejection | null, id: ProposalId, change: Change, proposed_by: Actor, rationale: string | null, status: ProposalStatus, thread_id: ThreadId | null, created_seq: number, 
/**
 * Who settled it.
 */
resolved_by: Actor | null, 
/**
 * The reason that they gave.
 */
reason: string | null, };

/**
 * Where a proposal stands.
 */
export type ProposalStatus = "pending" | "accepted" | "rejected";

/**
 * Proposes a change, whatever the write policy. It must apply now.
 */
export type ProposeChange = { proposal_id?: ProposalId | null, change: Change, rationale?: string | null, };

/**
 * Logs an event of the application's own.
 */
export type RecordEvent = { name: string, data?: JsonValue | null, thread_id?: ThreadId | null, };

/**
 * A refusal. It is an answer, not a fault: nothing was changed.
 */
export type Rejection = { "type": "version_conflict", message: string, artifact_id: ArtifactId, base: number, head: number, } | { "type": "invalid_state", message: string, 
/**
 * `already_exists` for an id that is in use, with `entity` and `id`.
 */
reason: string | null, entity: Entity | null, id: string | null, } | { "type": "validation_failed", message: string, errors: Array<FieldError>, } | { "type": "patch_failed", message: string, } | { "type": "not_found", message: string, entity: Entity, id: string, } | { "type": "forbidden", message: string, } | { "type": "unauthenticated", message: string, } | { "type": "too_large", message: string, } | { "type": "rate_limited", message: string, retry_after_ms: number, } | { "type": "unavailable", message: string, };

/**
 * Gives a thread a new title.
 */
export type RenameThread = { thread_id: ThreadId, title: string, };

/**
 * Accepts or rejects someone else's proposal.
 */
export type RespondToProposal = { proposal_id: ProposalId, decision: Verdict, 
/**
 * The reviewer's own patch, applied after the proposal's.
 */
changes?: Patch | null, reason?: string | null, 
/**
 * The artifact's version when the reviewer made `changes`.
 */
base_version?: number | null, };

/**
 * Makes an earlier version's data the next version, and un-archives the artifact.
 */
export type RestoreArtifact = { artifact_id: ArtifactId, 
/**
 * The current version, so that nothing unseen is undone.
 */
base_version: number, 
/**
 * The version to bring back.
 */
version: number, thread_id?: ThreadId | null, };

/**
 * One version of an artifact.
 */
export type Revision = { artifact_id: ArtifactId, version: number, kind: string, data: Data, 
/**
 * What turned the version before into this one; null for a creation or an archiving.
 */
patch: Patch | null, actor: Actor, proposal_id: ProposalId | null, archived: boolean, trace_id: string | null, seq: number, ts: string, summary: string | null, };

/**
 * An item as the driver is told of it.
 */
export type Row = [boolean, string, number, number, RunId | null, string | null, ItemBody];

/**
 * An agent's turn in a thread.
 */
export type Run = { id: RunId, thread_id: ThreadId, status: RunStatus, 
/**
 * What a paused run waits for.
 */
pending: Array<DeferredRequest>, 
/**
 * The answers so far, by `tool_call_id`.
 */
answers: { [key in string]: DeferredAnswer }, trace_ids: Array<string>, 
/**
 * The agent, with whom it acts for.
 */
actor: Actor, created_seq: number, };

/**
 * A run, within its workspace.
 */
export type RunId = string;

/**
 * Where a run stands.
 */
export type RunStatus = "running" | "paused" | "completed" | "stopped" | "failed";

/**
 * What the server sends.
 */
export type ServerFrame = { "type": "welcome" } & Welcome | { "type": "event" } & Envelope | { "type": "replay_complete", up_to_seq: number, } | { "type": "live", run_id: RunId, event: LiveEvent, } | { "type": "command_result" } & CommandResult | { "type": "error", message: string, command_id: CommandId | null, } | { "type": "pong" } | { "type": "peer_presence" } & Peer | { "type": "peer_left", peer: PeerId, };

/**
 * Sets the artifacts that a thread follows.
 */
export type SetFocus = { thread_id: ThreadId, artifact_ids: Array<ArtifactId>, };

/**
 * Sets whether agents edit or suggest in a thread.
 */
export type SetThreadMode = { thread_id: ThreadId, mode: ThreadMode, };

/**
 * A workspace as it stood at `head_seq`. Resuming from there misses nothing.
 */
export type Snapshot = { head_seq: number, head_event_id: EventId | null, 
/**
 * Every artifact, archived ones included.
 */
artifacts: Array<Artifact>, threads: Array<Thread>, 
/**
 * The pending proposals.
 */
proposals: Array<Proposal>, 
/**
 * The running and paused runs.
 */
runs: Array<Run>, };

/**
 * How the client stands.
 */
export type Status = { state: ConnectionState, 
/**
 * Whether there is a workspace to show, from the server or from storage.
 */
loaded: boolean, 
/**
 * How many commands wait to be confirmed.
 */
pending: number, transport: Transport, 
/**
 * Why it is not online.
 */
error: Problem | null, 
/**
 * When the next attempt is due.
 */
retry_at: number | null, me: Identity | null, };

/**
 * One step into a value.
 */
export type Step = string | number;

/**
 * Ends a running or paused run as `stopped`.
 */
export type StopRun = { run_id: RunId, };

/**
 * A customer whose workspaces are sealed from all others.
 */
export type TenantId = string;

/**
 * Replaces `old`, which must occur exactly once. An empty `old` writes into an empty field.
 */
export type TextEdit = { old: string, new: string, };

/**
 * A chat between people and the thread's agent.
 */
export type Thread = { id: ThreadId, title: string, mode: ThreadMode, 
/**
 * The artifacts whose changes the thread's agent is told of.
 */
focus: Array<ArtifactId>, created_seq: number, 
/**
 * The `seq` of its last activity: its creation, a message, or a run starting or ending.
 */
last_seq: number, 
/**
 * The time of that activity.
 */
last_ts: string, 
/**
 * The run that is running or paused in it.
 */
run_id: RunId | null, run_status: RunStatus | null, };

/**
 * A thread, within its workspace.
 */
export type ThreadId = string;

/**
 * In `suggest` mode, agents' changes in a thread become proposals.
 */
export type ThreadMode = "edit" | "suggest";

/**
 * How a tool call ended. `retry` is a refusal that the model can repair.
 */
export type ToolStatus = "ok" | "error" | "retry";

/**
 * How frames travel.
 */
export type Transport = "websocket" | "sse";

/**
 * Why a run started.
 */
export type Trigger = "message" | "resume" | "api";

/**
 * What one attempt of a run used, up to a pause or its end.
 */
export type Usage = { requests: number, input_tokens: number, output_tokens: number, };

/**
 * A reviewer's decision.
 */
export type Verdict = "accept" | "reject";

/**
 * Sends a run's live frames to this socket, whichever threads it follows.
 */
export type WatchRun = { run_id: RunId, };

/**
 * The server's first frame.
 */
export type Welcome = { protocol: string, workspace_id: WorkspaceId, head_seq: number, head_event_id: EventId | null, 
/**
 * The client's position is not in this log: it must drop its state, and gets the log from the start.
 */
reset: boolean, active_runs: Array<ActiveRun>, tenant: TenantId, actor: Actor, access: Access, limits: Limits, };

/**
 * Takes back one's own pending proposal.
 */
export type WithdrawProposal = { proposal_id: ProposalId, reason?: string | null, };

/**
 * A workspace, within its tenant.
 */
export type WorkspaceId = string;

export const MAX_PRESENCE_BYTES = 4096;
