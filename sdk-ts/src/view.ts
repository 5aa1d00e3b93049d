/** The machine's view, mirrored as immutable objects. Lists are built when they are asked for. */

import { applyChanges } from "./changes.js";
import type { ArtifactHeader, Data, Effect, Peer, Place, Proposal, Run, Thread } from "./generated/wire.js";
import { Items } from "./items.js";
import type { Message, ThreadView } from "./types.js";

export type ViewEffect = Extract<
  Effect,
  { type: "artifact" | "thread" | "proposal" | "run" | "items" | "peer" | "gone" }
>;
export type ShownArtifact = ArtifactHeader & { data: Data };

/** Rows by id. A list keeps its identity until one of its own rows changes. */
class Table<Row> {
  private readonly rows = new Map<string, Row>();
  private readonly lists = new Map<string, { rows: Row[]; includes: (row: Row) => boolean }>();

  constructor(private readonly compare?: (a: Row, b: Row) => number) {}

  get(id: string): Row | undefined {
    return this.rows.get(id);
  }

  set(id: string, row: Row | undefined): void {
    const old = this.lists.size > 0 && this.rows.get(id);
    if (row) this.rows.set(id, row);
    else this.rows.delete(id);
    for (const [name, { includes }] of this.lists) {
      if ((old && includes(old)) || (row && includes(row))) this.lists.delete(name);
    }
  }

  /** `name` stands for `includes`. */
  list(name = "", includes: (row: Row) => boolean = () => true): readonly Row[] {
    let rows = this.lists.get(name)?.rows;
    if (!rows) {
      rows = [...this.rows.values()].filter(includes);
      this.lists.set(name, { rows: this.compare ? rows.sort(this.compare) : rows, includes });
    }
    return rows;
  }
}

const byCreation = (a: { created_seq: number }, b: { created_seq: number }) => a.created_seq - b.created_seq;

class Timeline {
  readonly items = new Items();
  hasOlder = false;
  shown?: ThreadView;
  private messages: readonly Message[] = [];

  /** The list keeps its identity while only other items change. */
  listMessages(): readonly Message[] {
    const messages = this.items.list().filter((item) => item.type === "message");
    const isSame = messages.length === this.messages.length && messages.every((one, at) => one === this.messages[at]);
    if (!isSame) this.messages = messages;
    return this.messages;
  }
}

export class View {
  readonly artifacts = new Table<ShownArtifact>(byCreation);
  readonly threads = new Table<Thread>(byCreation);
  readonly proposals = new Table<Proposal>(byCreation);
  readonly runs = new Table<Run>(byCreation);
  readonly peers = new Table<Peer>();
  private readonly timelines = new Map<string, Timeline>();

  thread(id: string): ThreadView | undefined {
    const thread = this.threads.get(id);
    if (!thread) return undefined;
    const timeline = this.timeline(id);
    timeline.shown ??= {
      ...thread,
      items: timeline.items.list(),
      messages: timeline.listMessages(),
      run: this.runs.get(thread.run_id ?? "") ?? null,
      has_older: timeline.hasOlder,
    };
    return timeline.shown;
  }

  apply(effect: ViewEffect): void {
    switch (effect.type) {
      case "artifact": {
        const data = applyChanges(this.artifacts.get(effect.artifact.id)?.data ?? null, effect.changes) as Data;
        this.artifacts.set(effect.artifact.id, { ...effect.artifact, data });
        break;
      }
      case "thread":
        this.threads.set(effect.thread.id, effect.thread);
        this.changed(effect.thread.id).hasOlder = effect.has_older;
        break;
      case "items": {
        const { items } = this.changed(effect.thread_id);
        for (const row of effect.rows) items.take(row, effect.actors);
        break;
      }
      case "run":
        this.runs.set(effect.run.id, effect.run);
        this.changed(effect.run.thread_id);
        break;
      case "proposal":
        this.proposals.set(effect.proposal.id, effect.proposal);
        break;
      case "peer":
        this.peers.set(effect.peer.peer, effect.peer);
        break;
      case "gone":
        this.remove(effect.what);
    }
  }

  private remove(what: Place): void {
    if (what.kind === "item") {
      this.changed(what.thread_id).items.remove(what.key);
      return;
    }
    const run = what.kind === "run" && this.runs.get(what.id);
    if (run) this.changed(run.thread_id);
    if (what.kind === "thread") this.changed(what.id).hasOlder = false;
    this[`${what.kind}s`].set(what.id, undefined);
  }

  private timeline(threadId: string): Timeline {
    let timeline = this.timelines.get(threadId);
    if (!timeline) {
      timeline = new Timeline();
      this.timelines.set(threadId, timeline);
    }
    return timeline;
  }

  private changed(threadId: string): Timeline {
    const timeline = this.timeline(threadId);
    timeline.shown = undefined;
    return timeline;
  }
}
