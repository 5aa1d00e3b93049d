/** What a draft changed, so that only that crosses to the machine. The patch that is sent is the machine's to make. */

import type { DataChange, JsonValue, Step } from "./generated/wire.js";
import { tagOf } from "./json.js";

/** A shorter text is cheaper to give whole. */
const SPLICE_FROM_UNITS = 256;

type Splice = Pick<DataChange & { op: "splice" }, "start" | "end" | "value">;

/** Adds to `changes` what turns `old` into `now`, which the caller has not yet checked to be JSON. */
export function difference(old: JsonValue | undefined, now: unknown, path: Step[], changes: DataChange[]): void {
  if (old === now) return;
  const descend = (step: Step, old: JsonValue | undefined, now: unknown) => {
    path.push(step);
    difference(old, now, path, changes);
    path.pop();
  };
  if (typeof old === "string" && typeof now === "string" && old.length >= SPLICE_FROM_UNITS) {
    changes.push({ op: "splice", path: [...path], ...spliceText(old, now) });
  } else if (Array.isArray(old) && Array.isArray(now) && old.length === now.length) {
    for (const [index, item] of old.entries()) descend(index, item, now[index]);
  } else if (Array.isArray(old) && Array.isArray(now)) {
    changes.push({ op: "splice", path: [...path], ...spliceList(old, now) });
  } else if (isObject(old) && isObject(now)) {
    for (const key of Object.keys(now)) descend(key, own(old, key), now[key]);
    for (const key of Object.keys(old)) if (!Object.hasOwn(now, key)) descend(key, old[key], undefined);
  } else if (now === undefined && typeof path.at(-1) === "string") {
    changes.push({ op: "remove", path: [...path] });
  } else {
    changes.push({ op: "set", path: [...path], value: now as JsonValue });
  }
}

function isObject(value: unknown): value is Record<string, JsonValue> {
  return tagOf(value) === "Object";
}

function own(fields: Record<string, JsonValue>, key: string): JsonValue | undefined {
  return Object.hasOwn(fields, key) ? fields[key] : undefined;
}

function spliceList(old: JsonValue[], now: JsonValue[]): Splice {
  const isSame = (at: number) => {
    const changes: DataChange[] = [];
    difference(old.at(at), now.at(at), [], changes);
    return changes.length === 0;
  };
  const most = Math.min(old.length, now.length);
  let [start, kept] = [0, 0];
  while (start < most && isSame(start)) start += 1;
  while (start + kept < most && isSame(-1 - kept)) kept += 1;
  return { start, end: old.length - kept, value: now.slice(start, now.length - kept) };
}

/** The one stretch of `old` that differs, widened so that neither end is inside a surrogate pair. */
function spliceText(old: string, now: string): Splice {
  const isInsidePair = (at: number) => (old.charCodeAt(at) & 0xfc00) === 0xdc00;
  const most = Math.min(old.length, now.length);
  let start = longest(most, (from, to) => old.slice(from, to) === now.slice(from, to));
  if (isInsidePair(start)) start -= 1;
  const fromEnd = (text: string, from: number, to: number) => text.slice(text.length - to, text.length - from);
  let kept = longest(most - start, (from, to) => fromEnd(old, from, to) === fromEnd(now, from, to));
  if (isInsidePair(old.length - kept)) kept -= 1;
  return { start, end: old.length - kept, value: now.slice(start, now.length - kept) };
}

/** The longest run, up to `most`, over which `agree` holds. Comparing by halves leaves the work to the engine. */
function longest(most: number, agree: (from: number, to: number) => boolean): number {
  let [low, high] = [0, most];
  while (low < high) {
    const middle = (low + high + 1) >>> 1;
    if (agree(low, middle)) low = middle;
    else high = middle - 1;
  }
  return low;
}
