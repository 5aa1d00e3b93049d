/** A JSON object's keys come in no promised order, so they are shown and compared sorted. */
export function sortedEntries<T>(object: Record<string, T>): [string, T][] {
  return Object.entries(object).sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
}

/** A replacer for `JSON.stringify`. */
export function sortKeys(_key: string, value: unknown): unknown {
  const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
  return isObject ? Object.fromEntries(sortedEntries({ ...value })) : value;
}
