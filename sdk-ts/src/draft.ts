import { difference } from "./difference.js";
import { invalid } from "./errors.js";
import type { Data, DataChange, JsonValue } from "./generated/wire.js";
import { copy, put } from "./json.js";

interface Drafted {
  /** The data as `change` left it. */
  data: Data;
  changes: DataChange[];
}

/** Runs `change` on a copy of `base`. A field is copied only once it is read, and text is never copied. */
export function draft(base: Data, change: (draft: Data) => unknown): Drafted {
  const working: Data = {};
  for (const [field, value] of Object.entries(base)) {
    const set = (next: JsonValue) => {
      put(working, field, next);
      return next;
    };
    Object.defineProperty(working, field, { enumerable: true, configurable: true, get: () => set(copy(value)), set });
  }
  if (typeof Object(change(working)).then === "function") {
    throw invalid("the function given to `edit` must not be async: await first, then edit");
  }
  const drafted: Drafted = { data: {}, changes: [] };
  for (const [field, { get, value }] of Object.entries(Object.getOwnPropertyDescriptors(working))) {
    put(drafted.data, field, get ? base[field] : value);
  }
  difference(base, drafted.data, [], drafted.changes);
  // Such an integer may be a rounded one that moved. The machine finds its exact value only within what is replaced.
  if (drafted.changes.some((change) => change.op !== "remove" && hasUnsafeInteger(change.value))) {
    drafted.changes = [{ op: "set", path: [], value: drafted.data }];
  }
  return drafted;
}

function hasUnsafeInteger(value: JsonValue, seen = new Set<object>()): boolean {
  if (typeof value !== "object" || value === null) return Number.isInteger(value) && !Number.isSafeInteger(value);
  return !seen.has(value) && Object.values(value).some((item) => hasUnsafeInteger(item, seen.add(value)));
}
