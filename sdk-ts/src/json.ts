import type { JsonValue } from "./generated/wire.js";

/** Deeper than the server takes, and within what the machine reads. */
const MAX_DEPTH = 100;
const HALF_A_PAIR = /\p{Surrogate}/u;

/** Sets an own field, even one that has a setter, as `__proto__` has. */
export function put(target: object, key: string | number, value: unknown): void {
  if (!(key in target)) Reflect.set(target, key, value);
  else Object.defineProperty(target, key, { value, writable: true, enumerable: true, configurable: true });
}

export function copy(value: JsonValue): JsonValue {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(copy);
  const fields = { ...value };
  for (const key of Object.keys(fields)) {
    const item = fields[key];
    if (typeof item === "object") fields[key] = copy(item);
  }
  return fields;
}

/** JSON text. It throws where `JSON.stringify` would change a value, except that an `undefined` field is left out. */
export function encode(value: object): string {
  const fault = faultIn(value);
  if (fault) throw new TypeError(fault);
  return JSON.stringify(value);
}

/** Says what in `value` JSON cannot hold, and where. */
export function faultIn(value: object): string | undefined {
  const fault = findFault(value, 0);
  return fault && `${fault.slice(1).replace(/^(.{100}).*( is )/, "$1…$2")}, which JSON cannot hold`;
}

/** A copy that later changes to `value` do not reach. It throws as `encode` does. */
export function detach<T>(value: T): T {
  return JSON.parse(encode({ value })).value;
}

/** What is not JSON is left as it is, to fail where failures are reported. */
export function detachIfJson<T>(value: T): T {
  return faultIn({ value }) ? value : JSON.parse(JSON.stringify({ value })).value;
}

/** As in `Object` or `Date`. Unlike the prototype, it is the same for a value from another realm. */
export function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

function isUnicode(text: string & { isWellFormed?(): boolean }): boolean {
  return text.isWellFormed?.() ?? !HALF_A_PAIR.test(text);
}

function findFault(value: unknown, depth: number): string | undefined {
  if (typeof value === "string") return isUnicode(value) ? undefined : " is text with half a surrogate pair";
  if (value === null || typeof value === "boolean" || Number.isFinite(value)) return;
  if (typeof value !== "object") return ` is ${typeof value === "number" ? value : `of type ${typeof value}`}`;
  if (depth > MAX_DEPTH) return " is a cycle or too deep";
  const isArray = Array.isArray(value);
  const tag = tagOf(value);
  if (!isArray && tag !== "Object") return ` is of type ${tag}`;
  for (const key of isArray ? value.keys() : Object.keys(value)) {
    if (typeof key === "string" && !isUnicode(key)) return " is keyed by text with half a surrogate pair";
    const item: unknown = Reflect.get(value, key);
    const fault = (isArray || item !== undefined) && findFault(item, depth + 1);
    if (fault) return `.${key}${fault}`;
  }
}
