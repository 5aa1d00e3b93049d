import { invalid } from "./errors.js";
import type { Data, JsonValue } from "./generated/wire.js";
import { copy, put } from "./json.js";

export interface Drafted {
  /** The data as `change` left it. */
  data: Data;
  /** The top-level fields that may have changed, and those that are gone. */
  set: Data;
  remove: string[];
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
  const drafted: Drafted = { data: {}, set: {}, remove: [] };
  for (const [field, { get, value }] of Object.entries(Object.getOwnPropertyDescriptors(working))) {
    if (!get && value === undefined) continue;
    put(drafted.data, field, get ? base[field] : value);
    if (!get && value !== base[field]) put(drafted.set, field, value);
  }
  drafted.remove = Object.keys(base).filter((field) => !Object.hasOwn(drafted.data, field));
  return drafted;
}
