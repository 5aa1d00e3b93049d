/** An id that sorts by time. */
export function newId(prefix: string): string {
  const random = Array.from(crypto.getRandomValues(new Uint8Array(10)), (byte) => byte.toString(16).padStart(2, "0"));
  return `${prefix}_${Date.now().toString(16).padStart(12, "0")}${random.join("")}`;
}
