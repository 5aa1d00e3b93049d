/** A thread's items. Most only ever arrive, so they are kept in a list, and put in order when somebody looks. */

import type * as wire from "./generated/wire.js";
import type { Item } from "./types.js";

export class Items {
  private all: Item[] = [];
  /** What has become of some of `all` since the last look. */
  private readonly changed = new Map<string, Item | undefined>();
  private shown?: readonly Item[];

  take([is_new, key, order, actor, run_id, ts, body]: wire.Row, actors: wire.Actor[]): void {
    // The body becomes the item in place, which is far quicker than spreading it.
    const item = body as wire.ItemBody & Omit<wire.Item, "body">;
    item.key = key;
    item.order = order;
    item.actor = actors[actor] as wire.Actor;
    item.run_id = run_id;
    item.ts = ts;
    if (is_new && !(this.changed.size > 0 && this.changed.has(key))) this.all.push(item);
    else this.changed.set(key, item);
    this.shown = undefined;
  }

  remove(key: string): void {
    this.changed.set(key, undefined);
    this.shown = undefined;
  }

  list(): readonly Item[] {
    if (this.changed.size > 0) {
      const current = this.all.map((item) => (this.changed.has(item.key) ? this.changed.get(item.key) : item));
      this.all = current.filter((item) => item !== undefined);
      this.changed.clear();
    }
    this.shown ??= [...this.all.sort((a, b) => a.order - b.order || (a.key < b.key ? -1 : 1))];
    return this.shown;
  }
}
