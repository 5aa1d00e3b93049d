import { diff } from "@codemirror/merge";

/** The small replacements that turn one text into another. A cursor can be carried over these. */
export function changesBetween(before: string, after: string): { from: number; to: number; insert: string }[] {
  return diff(before, after, { timeout: 200 }).map(({ fromA, toA, fromB, toB }) => ({
    from: fromA,
    to: toA,
    insert: after.slice(fromB, toB),
  }));
}
