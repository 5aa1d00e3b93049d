import type { JsonValue } from "./generated/wire.js";

/** Deeper than the machine reads, and so the sign of a cycle. */
const MAX_DEPTH = 128;

/** Sets an own field, even one that has a setter, as `__proto__` has. */
export function put(target: object, key: string | number, value: unknown): void {
  if (!(key in target)) Reflect.set(target, key, value);
  else Object.defineProperty(target, key, { value, writable: true, enumerable: true, configurable: true });
}

export function copy(value: JsonValue): JsonValue {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(copy);
  const fields = {};
  for (const key of Object.keys(value)) put(fields, key, copy(value[key] as JsonValue));
  return fields;
}

/** JSON text. It throws where `JSON.stringify` would change a value, except that an `undefined` field is left out. */
export function encode(value: object): string {
  const fault = findFault(value, 0);
  if (fault) throw new TypeError(`${fault.slice(1).replace(/^(.{100}).*( is )/, "$1…$2")}, which JSON cannot hold`);
  return JSON.stringify(value);
}

function findFault(value: unknown, depth: number): string | undefined {
  if (value === null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value)) return;
  if (typeof value !== "object") return ` is ${typeof value === "number" ? value : `of type ${typeof value}`}`;
  if (depth > MAX_DEPTH) return " is a cycle or too deep";
  const isArray = Array.isArray(value);
  // The tag, unlike the prototype, is the same for objects from another realm.
  const tag = Object.prototype.toString.call(value).slice(8, -1);
  if (!isArray && tag !== "Object") return ` is of type ${tag}`;
  for (const key of isArray ? value.keys() : Object.keys(value)) {
    const item: unknown = Reflect.get(value, key);
    const fault = (isArray || item !== undefined) && findFault(item, depth + 1);
    if (fault) return `.${key}${fault}`;
  }
}
