/** Runs the machine: gives it what happens, and does what it asks. */

import { Account } from "./account.js";
import { Calls } from "./calls.js";
import { ArtifactrError, describe } from "./errors.js";
import type { Effect, Input, JsonValue } from "./generated/wire.js";
import { Intake } from "./intake.js";
import { Listeners } from "./listeners.js";
import { createMachine, type Machine } from "./machine.js";
import { Network } from "./network.js";
import { type ConnectOptions, checkOptions, DEFAULT_OUTBOX_LIMIT, serverUrl } from "./options.js";
import type { Platform } from "./platform.js";
import { CONNECTING } from "./status.js";
import { ask } from "./token.js";
import type { Problem, Status } from "./types.js";
import { View } from "./view.js";

/** With no storage, the outbox's writes are taken only to keep them from piling up, since taking them serialises them. */
const DISCARD_EVERY_FLUSHES = 512;

export class Driver {
  readonly view = new View();
  readonly calls = new Calls();
  readonly changes = new Listeners();
  readonly intake: Intake;
  status = CONNECTING;

  private readonly network: Network;
  /** There is none without storage. */
  private readonly account?: Account;
  private readonly watched = new Set<string>();
  private machine?: Machine;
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
    const storage = options.storage === undefined ? platform.storage() : options.storage;
    if (storage) {
      this.account = new Account(storage, options, platform, {
        outboxWrites: () => this.machine?.outboxWrites() ?? [],
        cache: () => this.machine?.cache(),
        restore: (cache, outbox) => this.input({ type: "restore", cache, outbox }),
        storageError: (storage_error) => {
          if (storage_error !== this.status.storage_error) this.show({ storage_error });
        },
      });
    }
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
        frame: (connection, frame) => this.feed((machine) => machine.frame(connection, frame)),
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
    if (typeof threadId !== "string" || this.watched.has(threadId)) return;
    this.watched.add(threadId);
    // The look may be part of a render, during which nothing else may change, so the flush comes later.
    this.feed((machine) => {
      for (const effect of machine.watch(threadId)) this.view.apply(effect);
    });
  }

  loadOlder(thread_id: string): Promise<unknown> {
    const make = (ticket: number) => ({ input: { type: "load_older", ticket, thread_id } as const, attempted: null });
    return this.intake.call({ make, isReady: () => this.status.loaded });
  }

  setPresence(data: JsonValue): void {
    this.presence = data;
    if (this.phase === "running") this.input({ type: "presence", data });
  }

  async save(): Promise<void> {
    await this.booting;
    await this.account?.persistence?.save();
  }

  close(): Promise<void> {
    if (this.phase === "running") this.input({ type: "close" });
    return this.end({ state: "closed", error: null });
  }

  async signOut(): Promise<void> {
    await this.close();
    await this.account?.signOut({ announces: true });
  }

  private async boot(): Promise<void> {
    this.phase = "starting";
    this.unwatch ??= this.platform.watch?.({
      resumed: () => this.start(),
      leaving: () => void this.save(),
      signedOut: (name) => void this.signedOutElsewhere(name),
    });
    if (this.status.error) this.show({ state: "connecting", error: null });
    try {
      const machine = await createMachine(this.options, this.platform);
      if (this.closing) return machine.free();
      this.machine = machine;
      for (const threadId of this.watched) machine.watch(threadId);
    } catch (error) {
      if (this.closing) return;
      this.phase = "idle";
      const message = `the client could not start; check its options, and that its wasm is served: ${describe(error)}`;
      return this.show({ state: "stopped", error: { code: "wasm", message, rejection: null } });
    }
    await this.account?.openInTime();
    if (this.closing) return;
    this.phase = "running";
    this.start();
    if (this.presence !== undefined) this.setPresence(this.presence);
  }

  private async token(): Promise<string> {
    const token = await ask(this.options.token).catch((cause) => {
      throw new Error("the `token` function failed", { cause });
    });
    void this.account?.open(token);
    return token;
  }

  private async signedOutElsewhere(name: string): Promise<void> {
    if (!this.account?.is(name)) return;
    await this.close();
    await this.account.signOut({ announces: false });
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
    if (!this.account && ++this.flushes % DISCARD_EVERY_FLUSHES === 0) this.machine?.outboxWrites();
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
        this.account?.persistence?.outboxChanged();
        return false;
      case "cache_changed":
        this.account?.persistence?.cacheChanged();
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
        this.view.apply(effect);
        return true;
    }
  }

  private show(change: Partial<Status>): void {
    this.status = { ...this.status, ...change };
    this.notify();
  }

  private notify(): void {
    this.account?.connectionChanged(this.status.state === "online");
    this.changes.emit();
    this.intake.release();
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
    this.closing = this.account?.close() ?? Promise.resolve();
    clearTimeout(this.wakeTimer);
    this.network.close();
    this.unwatch?.();
    this.machine?.free();
    this.machine = undefined;
    this.show({ ...status, retry_at: null });
    return this.closing;
  }
}
