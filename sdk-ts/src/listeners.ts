export class Listeners<Args extends unknown[] = []> {
  private readonly entries = new Set<{ listener: (...args: Args) => void }>();

  get size(): number {
    return this.entries.size;
  }

  add(listener: (...args: Args) => void): () => void {
    const entry = { listener };
    this.entries.add(entry);
    return () => void this.entries.delete(entry);
  }

  /** One listener's exception stops neither the others nor the client. */
  emit(...args: Args): void {
    for (const entry of [...this.entries]) {
      try {
        if (this.entries.has(entry)) entry.listener(...args);
      } catch (error) {
        console.error("artifactr: a listener threw.", error);
      }
    }
  }
}
