import type { WorkspaceStorage } from "./storage.js";

const STORE = "values";

/** Storage in an IndexedDB database, with Web Locks between tabs. */
export function indexedDbStorage(name = "artifactr"): WorkspaceStorage {
  let opening: Promise<IDBDatabase> | undefined;
  let database: IDBDatabase | undefined;

  function open(): Promise<IDBDatabase> {
    return new Promise((resolve, reject) => {
      const request = indexedDB.open(name, 1);
      request.onupgradeneeded = () => request.result.createObjectStore(STORE);
      request.onerror = () => reject(request.error);
      request.onsuccess = () => {
        database = request.result;
        database.onclose = database.onversionchange = forget;
        resolve(database);
      };
    });
  }

  function forget(): void {
    database?.close();
    database = opening = undefined;
  }

  /** Once the database is open the transaction starts and commits at once, as a page that is closing needs. */
  async function transact<T>(mode: IDBTransactionMode, work: (store: IDBObjectStore) => { result: T }): Promise<T> {
    try {
      opening ??= open();
      const transaction = (database ?? (await opening)).transaction(STORE, mode);
      const request = work(transaction.objectStore(STORE));
      transaction.commit();
      return await new Promise((resolve, reject) => {
        transaction.oncomplete = () => resolve(request.result);
        transaction.onabort = () => reject(transaction.error);
      });
    } catch (error) {
      forget();
      throw error;
    }
  }

  return {
    keys: async (prefix) =>
      (await transact("readonly", (store) => store.getAllKeys(IDBKeyRange.bound(prefix, `${prefix}\uffff`)))).map(
        String,
      ),
    get: (key) => transact<string | undefined>("readonly", (store) => store.get(key)),
    write: (writes) =>
      transact("readwrite", (store) => {
        for (const [key, value] of writes) {
          if (value === null) store.delete(key);
          else store.put(value, key);
        }
        return { result: undefined };
      }),
    lock: (lock) =>
      new Promise((resolve, reject) => {
        if (!navigator.locks) throw new Error("Web Locks are missing; serve the page over https or from localhost");
        const hold = (held: Lock | null) => (held ? new Promise<void>((free) => resolve(free)) : resolve(null));
        navigator.locks.request(`${name}/${lock}`, { ifAvailable: true }, hold).catch(reject);
      }),
  };
}
