import type { View, ViewEffect } from "./view.js";

const RETRY_MS = 3000;

/** Keeps the newest page of history loaded for each thread that the application has looked at. */
export class History {
  readonly watched = new Set<string>();
  /** The watched threads whose newest page is neither held nor on its way. */
  private readonly wanted = new Set<string>();
  private isOnline = false;

  constructor(
    private readonly view: View,
    private readonly load: (threadId: string) => Promise<unknown>,
  ) {}

  watch(threadId: string): void {
    this.watched.add(threadId);
    this.wanted.add(threadId);
    // The look may be part of a render, during which nothing may change.
    void Promise.resolve().then(() => this.update(this.isOnline));
  }

  /** Sees an effect before the view does. Only a fresh snapshot takes away history that was held. */
  notice(effect: ViewEffect): void {
    if (effect.type === "thread" && effect.has_older && !this.view.hasOlder(effect.thread.id)) {
      this.want(effect.thread.id);
    } else if (effect.type === "gone" && effect.what.kind === "item") {
      if (this.view.item(effect.what.thread_id, effect.what.key)?.ts) this.want(effect.what.thread_id);
    }
  }

  update(isOnline: boolean): void {
    this.isOnline = isOnline;
    if (!isOnline) return;
    const threads = [...this.wanted].filter((id) => this.view.hasOlder(id));
    this.wanted.clear();
    for (const id of threads) this.load(id).catch((error) => error?.rejection?.type !== "not_found" && this.retry(id));
  }

  private want(threadId: string): void {
    if (this.watched.has(threadId)) this.wanted.add(threadId);
  }

  private retry(threadId: string): void {
    const again = () => {
      this.want(threadId);
      this.update(this.isOnline);
    };
    // In Node, the timer must not keep a closed client's process alive.
    Object(setTimeout(again, RETRY_MS)).unref?.();
  }
}
