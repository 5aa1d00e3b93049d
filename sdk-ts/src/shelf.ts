/**
 * One client's place in storage.
 *
 *     ["server","user"]"workspace"/cache/THREADS
 *     ["server","user"]"workspace"/outbox/CLIENT/COMMAND
 *
 * A client holds the lock named after its outbox for as long as it lives. So an outbox whose lock is free is an orphan.
 */

import type { OutboxWrite } from "./generated/wire.js";
import { newId } from "./ids.js";
import type { ConnectOptions } from "./options.js";
import type { StorageWrite, WorkspaceStorage } from "./storage.js";

export class Shelf {
  private readonly cacheKey: string;
  private readonly outboxes: string;
  private readonly own: string;
  private firstSeen?: Set<string>;
  private unlock?: (() => void) | null;

  /** `account` is the prefix of all that one user has from one server. */
  constructor(
    private readonly storage: WorkspaceStorage,
    readonly account: string,
    { workspace, threads }: ConnectOptions,
  ) {
    const scope = account + JSON.stringify(workspace);
    this.cacheKey = `${scope}/cache/${JSON.stringify(threads ?? null)}`;
    this.outboxes = `${scope}/outbox/`;
    this.own = `${this.outboxes}${newId("client")}/`;
  }

  /** Takes this client's lock, and returns the cache. */
  async open(): Promise<string | null> {
    this.unlock ??= await this.storage.lock(this.own);
    return (await this.storage.get(this.cacheKey)) ?? null;
  }

  /**
   * Moves the orphans' entries into this client's outbox in one write, and returns them.
   * With `onlyEarlier`, it takes only outboxes that were there when this client first looked.
   */
  async adopt(onlyEarlier: boolean): Promise<string[]> {
    const outboxOf = (key: string) => key.slice(0, key.indexOf("/", this.outboxes.length) + 1);
    const others = new Set((await this.storage.keys(this.outboxes)).map(outboxOf));
    others.delete(this.own);
    this.firstSeen ??= others;
    const unlocks: (() => void)[] = [];
    const entries: string[] = [];
    const moves: StorageWrite[] = [];
    try {
      for (const outbox of others) {
        if (onlyEarlier && !this.firstSeen.has(outbox)) continue;
        const unlock = await this.storage.lock(outbox);
        if (!unlock) continue;
        unlocks.push(unlock);
        for (const key of await this.storage.keys(outbox)) {
          const entry = await this.storage.get(key);
          if (entry === undefined) continue;
          entries.push(entry);
          moves.push([key, null], [this.own + key.slice(outbox.length), entry]);
        }
      }
      if (moves.length > 0) await this.storage.write(moves);
      return entries;
    } finally {
      for (const unlock of unlocks) unlock();
    }
  }

  writeOutbox(writes: OutboxWrite[]): Promise<void> {
    return this.storage.write(writes.map(({ id, entry }) => [this.own + id, entry]));
  }

  writeCache(cache: string): Promise<void> {
    return this.storage.write([[this.cacheKey, cache]]);
  }

  /** Deletes all that the user has from this server, in every workspace. */
  async clear(): Promise<void> {
    await this.storage.write((await this.storage.keys(this.account)).map((key) => [key, null]));
  }

  close(): void {
    this.unlock?.();
  }
}
