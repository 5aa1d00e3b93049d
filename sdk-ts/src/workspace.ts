/** The public face of a client: reads from the view, and calls that become the machine's inputs. */

import { draft } from "./draft.js";
import { Driver } from "./driver.js";
import { ArtifactrError, describe, failure, invalid, notFound } from "./errors.js";
import type * as wire from "./generated/wire.js";
import { MAX_PRESENCE_BYTES } from "./generated/wire.js";
import { newId } from "./ids.js";
import { detach, detachIfJson } from "./json.js";
import type { ConnectOptions } from "./options.js";
import type { Platform } from "./platform.js";
import type { Artifact, Creation, DefaultKinds, KindOf, Status, ThreadView } from "./types.js";
import type { ShownArtifact } from "./view.js";

export interface InThread {
  /** The thread that the change is made from. */
  threadId?: string;
}

export interface EditOptions<Kind> extends InThread {
  /** The kind that the artifact must be, which also types the draft. */
  kind?: Kind;
  summary?: string;
}

export interface AcceptOptions {
  /** The reviewer's own changes, on top of the proposal's. */
  changes?: wire.Patch;
  /** The artifact's version that the reviewer saw. With `changes`, it is by default the one in the view. */
  baseVersion?: number;
  reason?: string;
}

/** One client of one workspace. What a read returns keeps its identity until it changes, and must not be mutated. */
export class Workspace<Kinds = DefaultKinds> {
  /** Resolves when online, or offline with a workspace to show. Rejects if the client stops or is closed first. */
  readonly ready: Promise<void>;
  private readonly driver: Driver;

  /** Use `connect`. */
  constructor(options: ConnectOptions, platform: Platform) {
    this.driver = new Driver(options, platform);
    this.ready = new Promise((resolve, reject) => {
      const unsubscribe = this.subscribe(() => {
        const { state, loaded, error } = this.status;
        if (state === "connecting" || (state === "offline" && !loaded)) return;
        unsubscribe();
        if (state === "online" || state === "offline") resolve();
        else reject(error ? new ArtifactrError(error) : failure("closed", "the client was closed before it was ready"));
      });
    });
    this.ready.catch(() => {});
    if (!options.lazy) this.driver.start();
  }

  get status(): Status {
    return this.driver.status;
  }

  /** Calls `listener` after each batch of changes to the view or the status. Returns the function that ends that. */
  readonly subscribe = (listener: () => void): (() => void) => this.driver.changes.add(listener);

  /** Calls `listener` with each call that fails, awaited or not, and each restored command that is refused. */
  onError(listener: (error: ArtifactrError) => void): () => void {
    return this.driver.calls.errors.add(listener);
  }

  /** With `kind`, an artifact of another kind is `undefined`. */
  artifact<Kind extends KindOf<Kinds> = KindOf<Kinds>>(id: string, kind?: Kind): Artifact<Kinds, Kind> | undefined {
    const artifact = this.driver.view.artifacts.get(id);
    return kind === undefined || artifact?.kind === kind ? (artifact as Artifact<Kinds, Kind> | undefined) : undefined;
  }

  /** The artifacts, oldest first: those in use, or else the archived ones. */
  artifacts<Kind extends KindOf<Kinds> = KindOf<Kinds>>(
    kind?: Kind,
    { archived = false }: { archived?: boolean } = {},
  ): readonly Artifact<Kinds, Kind>[] {
    const includes = (row: ShownArtifact) => row.archived === archived && (kind === undefined || row.kind === kind);
    return this.driver.view.artifacts.list(`${archived}/${kind ?? ""}`, includes) as readonly Artifact<Kinds, Kind>[];
  }

  /** The first look at a thread loads its newest page of history. */
  thread(id: string): ThreadView | undefined {
    this.driver.watch(id);
    return this.driver.view.thread(id);
  }

  threads(): readonly wire.Thread[] {
    return this.driver.view.threads.list();
  }

  /** The proposals that are pending. */
  proposals(): readonly wire.Proposal[] {
    return this.driver.view.proposals.list();
  }

  /** The runs that are running or paused. */
  runs(): readonly wire.Run[] {
    return this.driver.view.runs.list();
  }

  /** The other clients that show presence. */
  peers(): readonly wire.Peer[] {
    return this.driver.view.peers.list();
  }

  /** Sends any command, through the outbox. */
  send(command: wire.Command): Promise<wire.Outcome> {
    // Its turn may come later, when the caller has put the same objects to another use.
    const detached = detachIfJson(command);
    return this.command(() => detached);
  }

  create<Kind extends KindOf<Kinds>>(
    kind: Kind,
    data: Kinds[Kind],
    options: InThread & { id?: string } = {},
  ): Creation {
    const { id = newId("art"), threadId: thread_id } = options;
    return this.creation(id, { type: "create_artifact", artifact_id: id, kind, data: data as wire.Data, thread_id });
  }

  /** Changes an artifact by changing a draft of its data. It resolves to `null` if there was nothing to send. */
  edit<Kind extends KindOf<Kinds> = KindOf<Kinds>>(
    id: string,
    change: (draft: Artifact<Kinds, Kind>["data"]) => void,
    { kind, summary, threadId }: EditOptions<Kind> = {},
  ): Promise<wire.Outcome | null> {
    const make = (ticket: number) => {
      const shown = this.shown(id);
      if (kind !== undefined && shown.kind !== kind) throw invalid(`\`${id}\` is of kind ${shown.kind}, not ${kind}`);
      const { data, changes, touched } = draft(shown.data, change as (draft: unknown) => void);
      const fields = {
        ticket,
        artifact_id: id,
        changes,
        touched,
        summary: summary ?? null,
        thread_id: threadId ?? null,
      };
      return {
        input: { type: "edit", ...fields },
        attempted: { type: "edit", artifact_id: id, base: shown.data, data },
      } as const;
    };
    return this.driver.intake.call({ make, isReady: () => this.artifact(id) !== undefined });
  }

  archive(id: string, { threadId }: InThread = {}): Promise<wire.Outcome> {
    return this.onArtifact(id, (base) => ({ type: "archive_artifact", ...base, thread_id: threadId }));
  }

  /** Reverts an artifact to an earlier version, as a new version. It also brings back an archived one. */
  restore(id: string, version: number, { threadId }: InThread = {}): Promise<wire.Outcome> {
    return this.onArtifact(id, (base) => ({ type: "restore_artifact", ...base, version, thread_id: threadId }));
  }

  propose(change: wire.Change, { id = newId("prp"), rationale }: { id?: string; rationale?: string } = {}): Creation {
    return this.creation(id, { type: "propose_change", proposal_id: id, change, rationale });
  }

  accept(proposalId: string, { changes, baseVersion, reason }: AcceptOptions = {}): Promise<wire.Outcome> {
    const needsView = changes !== undefined && baseVersion === undefined;
    const seenVersion = () => {
      const change = this.driver.view.proposals.get(proposalId)?.change;
      if (!change) throw notFound("proposal", proposalId);
      return change.type === "create_artifact" ? undefined : this.shown(change.artifact_id).version;
    };
    const fields = {
      type: "respond_to_proposal",
      proposal_id: proposalId,
      decision: "accept",
      changes: detachIfJson(changes),
      reason,
    } as const;
    return this.command(() => ({ ...fields, base_version: needsView ? seenVersion() : baseVersion }), {
      isReady: () => !needsView,
    });
  }

  reject(proposalId: string, reason?: string): Promise<wire.Outcome> {
    return this.send({ type: "respond_to_proposal", proposal_id: proposalId, decision: "reject", reason });
  }

  withdraw(proposalId: string, reason?: string): Promise<wire.Outcome> {
    return this.send({ type: "withdraw_proposal", proposal_id: proposalId, reason });
  }

  createThread({ id = newId("thr"), title }: { id?: string; title?: string } = {}): Creation {
    return this.creation(id, { type: "create_thread", thread_id: id, title });
  }

  post(threadId: string, content: string, options: { id?: string; kind?: wire.MessageKind } = {}): Creation {
    const { id = newId("msg"), kind } = options;
    return this.creation(id, { type: "post_message", thread_id: threadId, message_id: id, content, kind });
  }

  /** Answers a paused run's question. */
  answer(runId: string, toolCallId: string, answer: wire.JsonValue): Promise<wire.Outcome> {
    return this.send({ type: "answer_deferred", run_id: runId, tool_call_id: toolCallId, answer });
  }

  /** Approves or declines a paused run's tool call. */
  approve(runId: string, toolCallId: string, approved = true): Promise<wire.Outcome> {
    return this.send({ type: "answer_deferred", run_id: runId, tool_call_id: toolCallId, approved });
  }

  /** Stops a run, ahead of whatever waits in the outbox. */
  stop(runId: string): Promise<wire.Outcome> {
    return this.send({ type: "stop_run", run_id: runId });
  }

  /** Fetches the page of a thread's history before what is held. */
  loadOlder(threadId: string): Promise<unknown> {
    return this.driver.loadOlder(threadId);
  }

  /** Shows `data` to the peers, now and after each reconnection. */
  setPresence(data: wire.JsonValue): void {
    try {
      const shown = detach(data) ?? null;
      if (new TextEncoder().encode(JSON.stringify(shown)).length > MAX_PRESENCE_BYTES) {
        throw new Error(`presence is over the limit of ${MAX_PRESENCE_BYTES} bytes`);
      }
      this.driver.setPresence(shown);
    } catch (error) {
      throw invalid(describe(error));
    }
  }

  /** Connects now: at first if `lazy`, in place of a wait, or after a stop. */
  connect(): void {
    this.driver.start();
  }

  /** Resolves once storage has been given all the work so far. `status.storage_error` says if that failed. */
  save(): Promise<void> {
    return this.driver.save();
  }

  /** Stops for good. Calls that wait fail as `closed`, and those in storage are sent by the next client. */
  close(): Promise<void> {
    return this.driver.close();
  }

  /** Closes this user's clients of this server, in every tab, and deletes what they stored, unsent work included. */
  signOut(): Promise<void> {
    return this.driver.signOut();
  }

  private shown(id: string): ShownArtifact {
    const artifact = this.driver.view.artifacts.get(id);
    if (!artifact) throw notFound("artifact", id);
    return artifact;
  }

  private creation(id: string, command: wire.Command): Creation {
    return Object.assign(this.send(command), { id });
  }

  /** A command on the version that the view shows, once this client's own changes to it have landed. */
  private onArtifact(id: string, make: (base: { artifact_id: string; base_version: number }) => wire.Command) {
    return this.command(() => make({ artifact_id: id, base_version: Math.max(1, this.shown(id).version) }), {
      isReady: () => this.artifact(id) !== undefined,
      afterOwn: true,
    });
  }

  private command(
    build: () => wire.Command,
    { isReady, afterOwn = false }: { isReady?: () => boolean; afterOwn?: boolean } = {},
  ): Promise<wire.Outcome> {
    const make = (ticket: number) => {
      const command = build();
      return {
        input: { type: "send", ticket, command, after_own: afterOwn },
        attempted: { type: "command", command },
      } as const;
    };
    return this.driver.intake.call({ make, isReady }) as Promise<wire.Outcome>;
  }
}
