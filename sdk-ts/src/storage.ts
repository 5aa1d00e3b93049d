/** A key and its new value, or `null` to delete it. */
export type StorageWrite = [key: string, value: string | null];

/** Where unconfirmed work and the confirmed state are kept: text by key, shared by all the clients that use it. */
export interface WorkspaceStorage {
  keys(prefix: string): Promise<string[]>;
  get(key: string): Promise<string | undefined>;
  /** Applies all of `writes` or none, after those of earlier calls. */
  write(writes: StorageWrite[]): Promise<void>;
  /** Takes a lock and gives the function that frees it, or `null` if it is held. A holder's death must free it. */
  lock(name: string): Promise<(() => void) | null>;
}

/** Storage that lasts as long as the object. A client that is given it takes over from those that have closed. */
export function memoryStorage(): WorkspaceStorage {
  const values = new Map<string, string>();
  const locks = new Set<string>();
  return {
    keys: async (prefix) => [...values.keys()].filter((key) => key.startsWith(prefix)),
    get: async (key) => values.get(key),
    async write(writes) {
      for (const [key, value] of writes) {
        if (value === null) values.delete(key);
        else values.set(key, value);
      }
    },
    async lock(name) {
      if (locks.has(name)) return null;
      locks.add(name);
      return () => locks.delete(name);
    },
  };
}
