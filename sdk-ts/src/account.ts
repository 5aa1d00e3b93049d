/** Whose storage a client uses: it opens that once the user is known, and clears it when they sign out. */

import { describe } from "./errors.js";
import { type ConnectOptions, serverUrl } from "./options.js";
import { type Persisted, Persistence } from "./persistence.js";
import type { Platform } from "./platform.js";
import { Shelf } from "./shelf.js";
import type { WorkspaceStorage } from "./storage.js";
import { ask, userOf } from "./token.js";

/** Storage that takes longer than this joins in later, so that it cannot keep the client from connecting. */
const OPEN_WITHIN_MS = 5000;

export class Account {
  persistence?: Persistence;
  private isOnline = false;
  private isClosed = false;

  constructor(
    private readonly storage: WorkspaceStorage,
    private readonly options: ConnectOptions,
    private readonly platform: Platform,
    private readonly client: Persisted,
  ) {}

  /** Resolves when storage is open, has failed, or is taking too long. */
  openInTime(): Promise<void> {
    return new Promise((resolve) => {
      const giveUp = () => {
        const isSilent = !this.isClosed && !this.persistence?.isOpen;
        if (isSilent)
          this.client.storageError("storage, or the `token` function that names its user, has not answered yet");
        resolve();
      };
      const timer = setTimeout(giveUp, OPEN_WITHIN_MS);
      void this.open().then(() => resolve(clearTimeout(timer)));
    });
  }

  /** Without a token there may be no telling whose storage to open, so each later token is another chance. */
  async open(token?: string): Promise<void> {
    if (this.persistence) return;
    const shelf = await this.findShelf(token).catch((error) =>
      this.client.storageError(
        `the user is not known; pass \`user\` to open storage without a token: ${describe(error)}`,
      ),
    );
    if (!shelf || this.persistence || this.isClosed) return;
    this.persistence = new Persistence(shelf, this.client);
    this.persistence.connectionChanged(this.isOnline);
    await this.persistence.tend();
  }

  connectionChanged(isOnline: boolean): void {
    this.isOnline = isOnline;
    this.persistence?.connectionChanged(isOnline);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.persistence?.close();
  }

  /** Whether a sign-out that was announced under `name` is this user's. */
  is(name: string): boolean {
    return this.persistence?.shelf.account === name;
  }

  async signOut({ announces }: { announces: boolean }): Promise<void> {
    const shelf = this.persistence?.shelf ?? (await this.findShelf());
    if (announces) this.platform.announceSignOut?.(shelf.account);
    await shelf.clear();
  }

  private async findShelf(token?: string): Promise<Shelf> {
    const { options, platform } = this;
    const user = options.user ?? (await userOf(token ?? (await ask(options.token)), platform.host.crypto));
    return new Shelf(this.storage, JSON.stringify([serverUrl(options.url), user]), options);
  }
}
