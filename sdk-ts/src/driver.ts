/** Runs the machine: gives it what happens, and does what it asks. */

import { Calls } from "./calls.js";
import { ArtifactrError, describe } from "./errors.js";
import type { Effect, Input, JsonValue } from "./generated/wire.js";
import { History } from "./history.js";
import { Intake } from "./intake.js";
import { Listeners } from "./listeners.js";
import { createMachine, type Machine } from "./machine.js";
import { Network } from "./network.js";
import { type ConnectOptions, checkOptions, DEFAULT_OUTBOX_LIMIT, serverUrl } from "./options.js";
import { Persistence } from "./persistence.js";
import type { Platform } from "./platform.js";
import { Shelf } from "./shelf.js";
import { CONNECTING } from "./status.js";
import type { WorkspaceStorage } from "./storage.js";
import { ask, userOf } from "./token.js";
import type { Problem, Status } from "./types.js";
import { View } from "./view.js";

/** Storage that takes longer than this joins in later, so that it cannot keep the client from connecting. */
const STORAGE_WITHIN_MS = 5000;
/** With no storage, the outbox's writes are taken only to keep them from piling up, since taking them serialises them. */
const DISCARD_EVERY_FLUSHES = 512;

export class Driver {
  readonly view = new View();
  readonly calls = new Calls();
  readonly changes = new Listeners();
  readonly history = new History(this.view, (threadId) => this.loadOlder(threadId, true));
  readonly intake: Intake;
  status = CONNECTING;

  private readonly network: Network;
  private readonly storage: WorkspaceStorage | null;
  private machine?: Machine;
  private persistence?: Persistence;
  private phase: "idle" | "starting" | "running" | "closed" = "idle";
  private presence?: JsonValue;
  private isFlushDue = false;
  private flushes = 0;
  private wakeTimer?: ReturnType<typeof setTimeout>;
  private unwatch?: () => void;
  private booting?: Promise<void>;
  private closing?: Promise<void>;

  constructor(
    private readonly options: ConnectOptions,
    private readonly platform: Platform,
  ) {
    this.storage = options.storage === undefined ? platform.storage() : options.storage;
    this.intake = new Intake(this.calls, options.outboxLimit ?? DEFAULT_OUTBOX_LIMIT, {
      status: () => this.status,
      isRunning: () => this.phase === "running",
      input: (input) => this.input(input),
    });
    this.network = new Network(
      () => `${serverUrl(options.url)}/v1/workspaces/${encodeURIComponent(options.workspace)}`,
      platform,
      {
        token: () => this.token(),
        frame: (connection, text) => this.feed((machine) => machine.frame(connection, text)),
        input: (input) => this.feed((machine) => machine.input(input)),
      },
    );
  }

  start(): void {
    if (this.phase === "running") this.input({ type: "start" });
    if (this.phase !== "idle") return;
    checkOptions(this.options);
    this.booting = this.boot();
  }

  /** A thread's items are mirrored from the first look at it. Nobody has seen them, so nobody is told. */
  watch(threadId: string): void {
    if (typeof threadId !== "string" || this.history.watched.has(threadId)) return;
    this.history.watch(threadId);
    for (const effect of this.guard((machine) => machine.watch(threadId)) ?? []) this.view.apply(effect);
  }

  loadOlder(thread_id: string, isOwn: boolean): Promise<unknown> {
    const make = (ticket: number) => ({ input: { type: "load_older", ticket, thread_id } as const, attempted: null });
    return this.intake.call({ make, isOwn, isReady: () => this.status.loaded });
  }

  setPresence(data: JsonValue): void {
    this.presence = data;
    if (this.phase === "running") this.input({ type: "presence", data });
  }

  async save(): Promise<void> {
    await this.booting;
    await this.persistence?.save();
  }

  close(): Promise<void> {
    if (this.phase === "running") this.input({ type: "close" });
    return this.end({ state: "closed", error: null });
  }

  async signOut(): Promise<void> {
    await this.close();
    if (!this.storage) return;
    const shelf = this.persistence?.shelf ?? (await this.findShelf(this.storage));
    this.platform.announceSignOut?.(shelf.account);
    await shelf.clear();
  }

  private async boot(): Promise<void> {
    this.phase = "starting";
    this.unwatch ??= this.platform.watch?.({
      resumed: () => this.start(),
      leaving: () => void this.save(),
      signedOut: (account) => void this.signedOutElsewhere(account),
    });
    if (this.status.error) this.show({ state: "connecting", error: null });
    try {
      const machine = await createMachine(this.options, this.platform);
      if (this.closing) return machine.free();
      this.machine = machine;
      for (const threadId of this.history.watched) machine.watch(threadId);
    } catch (error) {
      if (this.closing) return;
      this.phase = "idle";
      const message = `the client could not start; check its options, and that its wasm is served: ${describe(error)}`;
      return this.show({ state: "stopped", error: { code: "wasm", message, rejection: null } });
    }
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, STORAGE_WITHIN_MS);
      void this.openStorage().then(() => resolve(clearTimeout(timer)));
    });
    if (this.closing) return;
    if (this.storage && !this.persistence?.isOpen && !this.status.storage_error) {
      this.show({ storage_error: "storage, or the `token` function that names its user, has not answered yet" });
    }
    this.phase = "running";
    this.start();
    if (this.presence !== undefined) this.setPresence(this.presence);
  }

  private async token(): Promise<string> {
    const token = await ask(this.options.token).catch((cause) => {
      throw new Error("the `token` function failed", { cause });
    });
    void this.openStorage(token);
    return token;
  }

  private async findShelf(storage: WorkspaceStorage, token?: string): Promise<Shelf> {
    const { options, platform } = this;
    const user = options.user ?? (await userOf(token ?? (await ask(options.token)), platform.host.crypto));
    return new Shelf(storage, JSON.stringify([serverUrl(options.url), user]), options);
  }

  /** Without a token there may be no telling whose storage to open, so each later token is another chance. */
  private async openStorage(token?: string): Promise<void> {
    if (!this.storage || this.persistence) return;
    const storageError = (storage_error: string | null) => {
      if (storage_error !== this.status.storage_error) this.show({ storage_error });
    };
    const shelf = await this.findShelf(this.storage, token).catch((error) =>
      storageError(`the user is not known; pass \`user\` to open storage without a token: ${describe(error)}`),
    );
    if (!shelf || this.persistence || this.closing) return;
    this.persistence = new Persistence(shelf, {
      outboxWrites: () => this.machine?.outboxWrites() ?? [],
      cache: () => this.machine?.cache(),
      restore: (cache, outbox) => this.input({ type: "restore", cache, outbox }),
      storageError,
    });
    this.persistence.connectionChanged(this.status.state === "online");
    await this.persistence.tend();
  }

  private async signedOutElsewhere(account: string): Promise<void> {
    const shelf = this.persistence?.shelf;
    if (shelf?.account !== account) return;
    await this.close();
    await shelf.clear();
  }

  private input(input: Input): void {
    this.guard((machine) => machine.input(input));
    this.flush();
  }

  /** What comes from the network is flushed once a batch. */
  private feed(give: (machine: Machine) => void): void {
    this.guard(give);
    if (this.isFlushDue) return;
    this.isFlushDue = true;
    this.platform.soon(() => {
      this.isFlushDue = false;
      this.flush();
    });
  }

  private flush(): void {
    let isChanged = false;
    for (const effect of this.guard((machine) => machine.flush()) ?? []) isChanged = this.apply(effect) || isChanged;
    if (!this.storage && ++this.flushes % DISCARD_EVERY_FLUSHES === 0) this.machine?.outboxWrites();
    if (isChanged) this.notify();
  }

  /** Returns whether subscribers have something new to see. */
  private apply(effect: Effect): boolean {
    switch (effect.type) {
      case "open_socket":
      case "open_stream":
      case "send":
      case "fetch":
      case "abandon":
        this.network.apply(effect);
        return false;
      case "wake_at":
        clearTimeout(this.wakeTimer);
        this.wakeTimer = setTimeout(() => this.input({ type: "wake" }), Math.max(0, effect.at - Date.now()));
        return false;
      case "outbox_changed":
        this.persistence?.outboxChanged();
        return false;
      case "cache_changed":
        this.persistence?.cacheChanged();
        return false;
      case "done":
        this.calls.done(effect.tickets, effect.outcome);
        return false;
      case "failed":
        this.calls.fail(effect.tickets, new ArtifactrError(effect.problem, effect.attempted));
        return false;
      case "status":
        this.status = { ...effect.status, storage_error: this.status.storage_error };
        return true;
      default:
        this.history.notice(effect);
        this.view.apply(effect);
        return true;
    }
  }

  private show(change: Partial<Status>): void {
    this.status = { ...this.status, ...change };
    this.notify();
  }

  private notify(): void {
    this.persistence?.connectionChanged(this.status.state === "online");
    this.changes.emit();
    this.intake.release();
    this.history.update(this.status.state === "online");
  }

  private guard<T>(use: (machine: Machine) => T): T | undefined {
    try {
      return this.machine && use(this.machine);
    } catch (error) {
      if (!(error instanceof WebAssembly.RuntimeError)) throw error;
      this.crash(error);
      return undefined;
    }
  }

  /** The machine's state cannot be trusted after a trap. What storage holds is left for the next client. */
  private crash(cause: unknown): void {
    this.machine = undefined;
    const error: Problem = { code: "wasm", message: `the client failed: ${describe(cause)}`, rejection: null };
    void this.end({ state: "stopped", error });
    this.calls.failAll(new ArtifactrError(error));
  }

  private end(status: Partial<Status>): Promise<void> {
    if (this.closing) return this.closing;
    this.phase = "closed";
    this.closing = this.persistence?.close() ?? Promise.resolve();
    clearTimeout(this.wakeTimer);
    this.network.close();
    this.unwatch?.();
    this.machine?.free();
    this.machine = undefined;
    this.show({ ...status, retry_at: null });
    return this.closing;
  }
}
