import type { DataChange, JsonValue } from "./generated/wire.js";
import { put } from "./json.js";

/** The data after `changes`. Only what is on the way to a change is copied, and only once. */
export function applyChanges(data: JsonValue, changes: DataChange[]): JsonValue {
  const root = { data };
  const copies = new Set<object>();
  for (const change of changes) {
    let parent: object = root;
    let key: string | number = "data";
    for (const step of change.path) {
      let child: object = Reflect.get(parent, key);
      if (!copies.has(child)) {
        child = Array.isArray(child) ? child.slice() : { ...child };
        copies.add(child);
        put(parent, key, child);
      }
      [parent, key] = [child, step];
    }
    if (change.op === "remove") Reflect.deleteProperty(parent, key);
    else put(parent, key, change.op === "set" ? change.value : splice(Reflect.get(parent, key), change));
  }
  return root.data;
}

function splice(old: string | JsonValue[], { start, end, value }: DataChange & { op: "splice" }): JsonValue {
  if (typeof old === "string") return old.slice(0, start) + value + old.slice(end);
  return old.slice(0, start).concat(value, old.slice(end));
}
