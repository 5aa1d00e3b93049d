import { difference } from "./difference.js";
import { invalid } from "./errors.js";
import type { Data, DataChange, JsonValue } from "./generated/wire.js";
import { copy, put, tagOf } from "./json.js";

interface Drafted {
  /** The data as `change` left it. */
  data: Data;
  changes: DataChange[];
  /** The fields that `change` read or wrote. */
  touched: string[];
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
  const returned = change(working);
  if (typeof Object(returned).then === "function") {
    throw invalid("the function given to `edit` must not be async: await first, then edit");
  }
  const drafted: Drafted = { data: {}, changes: [], touched: [] };
  for (const [field, { get, value }] of Object.entries(Object.getOwnPropertyDescriptors(working))) {
    put(drafted.data, field, get ? base[field] : value);
    if (!get) drafted.touched.push(field);
  }
  difference(base, drafted.data, [], drafted.changes);
  if (
    drafted.changes.length === 0 &&
    tagOf(returned) === "Object" &&
    returned !== working &&
    !holds(drafted.data, returned)
  ) {
    throw invalid("the function given to `edit` must change its draft, not return a new one");
  }
  // Such an integer may be a rounded one that moved. The machine finds its exact value only within what is replaced.
  if (drafted.changes.some((change) => change.op !== "remove" && hasUnsafeInteger(change.value))) {
    drafted.changes = [{ op: "set", path: [], value: drafted.data }];
    drafted.touched = Object.keys(base);
  }
  return drafted;
}

function holds(value: JsonValue, part: unknown): boolean {
  return value === part || (typeof value === "object" && Object.values(value ?? {}).some((item) => holds(item, part)));
}

function hasUnsafeInteger(value: JsonValue, seen = new Set<object>()): boolean {
  if (typeof value !== "object" || value === null) return Number.isInteger(value) && !Number.isSafeInteger(value);
  return !seen.has(value) && Object.values(value).some((item) => hasUnsafeInteger(item, seen.add(value)));
}
