/** When to write to storage, and when to look for the work of clients that are gone. */

import { describe } from "./errors.js";
import type { OutboxWrite } from "./generated/wire.js";
import type { Shelf } from "./shelf.js";

const CACHE_AFTER_MS = 2000;
/** How often to look for orphans while online, and to try again what failed. */
const TEND_EVERY_MS = 2000;
/** The first looks come sooner, since the page that this one replaces may be slow to give up its lock. */
const FIRST_TENDS_MS = [100, 400, 1500];

export interface Persisted {
  outboxWrites(): OutboxWrite[];
  cache(): string | undefined;
  restore(cache: string | null, outbox: string[]): void;
  storageError(message: string | null): void;
}

type Job = "open" | "adopt" | "outbox" | "cache";

export class Persistence {
  /** The newest write of each entry that storage has not confirmed. */
  private readonly unwritten = new Map<string, OutboxWrite>();
  private readonly running = new Set<Promise<void>>();
  private readonly failures = new Map<Job, string>();
  private state: "new" | "open" | "closed" = "new";
  private tends = 0;
  private isOnline = false;
  private isWriting = false;
  private isOutboxStale = true;
  private cacheTimer?: ReturnType<typeof setTimeout>;
  private tendTimer?: ReturnType<typeof setTimeout>;

  constructor(
    readonly shelf: Shelf,
    private readonly machine: Persisted,
  ) {}

  get isOpen(): boolean {
    return this.state === "open";
  }

  /** Restores what storage holds, and keeps at it if that fails. */
  async tend(): Promise<void> {
    // Later, an offline client leaves an orphan alone: its tab may be reloading, and should find its work again.
    const mayAdopt = this.isOnline || this.tends <= FIRST_TENDS_MS.length;
    const isOpening = this.state === "new";
    if (isOpening) await this.attempt("open", () => this.open());
    else if (mayAdopt) await this.attempt("adopt", () => this.adopt(null));
    if (this.state === "closed") return isOpening ? this.shelf.close() : undefined;
    if (this.unwritten.size > 0) this.outboxChanged();
    if (this.failures.has("cache")) this.cacheChanged();
    this.tendTimer = setTimeout(() => this.tend(), FIRST_TENDS_MS[this.tends++] ?? TEND_EVERY_MS);
  }

  connectionChanged(isOnline: boolean): void {
    if (this.isOnline && !isOnline) this.writeCache();
    this.isOnline = isOnline;
  }

  outboxChanged(): void {
    this.isOutboxStale = true;
    if (this.isWriting) return;
    this.isWriting = true;
    void Promise.resolve().then(async () => {
      while (this.isOutboxStale && this.state === "open") await this.writeOutbox();
      this.isWriting = false;
    });
  }

  cacheChanged(): void {
    if (this.state !== "closed") this.cacheTimer ??= setTimeout(() => this.writeCache(), CACHE_AFTER_MS);
  }

  /** Starts every write that is due without waiting for those under way, and resolves when all have ended. */
  async save(): Promise<void> {
    if (!this.isOpen) return;
    this.writeCache();
    void this.writeOutbox();
    await Promise.all(this.running);
  }

  async close(): Promise<void> {
    const saved = this.save();
    this.state = "closed";
    clearTimeout(this.tendTimer);
    clearTimeout(this.cacheTimer);
    await saved;
    this.shelf.close();
  }

  private async open(): Promise<void> {
    await this.adopt(await this.shelf.open());
    if (this.state !== "new") return;
    this.state = "open";
    this.outboxChanged();
    this.cacheChanged();
  }

  private async adopt(cache: string | null): Promise<void> {
    const outbox = this.state === "closed" ? [] : await this.shelf.adopt(!this.isOnline);
    if (this.state !== "closed" && (cache || outbox.length > 0)) this.machine.restore(cache, outbox);
  }

  private async writeOutbox(): Promise<void> {
    this.isOutboxStale = false;
    for (const write of this.machine.outboxWrites()) this.unwritten.set(write.id, write);
    const writes = [...this.unwritten.values()];
    if (writes.length === 0) return;
    await this.attempt("outbox", async () => {
      await this.shelf.writeOutbox(writes);
      for (const write of writes) if (this.unwritten.get(write.id) === write) this.unwritten.delete(write.id);
    });
  }

  private writeCache(): void {
    const cache = this.state === "open" && this.cacheTimer !== undefined && this.machine.cache();
    clearTimeout(this.cacheTimer);
    this.cacheTimer = undefined;
    if (!cache) return;
    void this.attempt("cache", () => this.shelf.writeCache(cache));
    // The outbox keeps confirmed edits until a cache holds them, so it can now let some go.
    this.outboxChanged();
  }

  private async attempt(job: Job, work: () => Promise<void>): Promise<void> {
    const ended = (async () => {
      try {
        await work();
        this.failures.delete(job);
      } catch (error) {
        this.failures.set(job, describe(error));
      }
      this.machine.storageError([...this.failures.values()][0] ?? null);
    })();
    this.running.add(ended);
    await ended;
    this.running.delete(ended);
  }
}
