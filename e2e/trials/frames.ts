/** WebSocket frames built byte by byte, so that they can be wrong. */

export const OPCODE = { more: 0, text: 1, binary: 2, close: 8, ping: 9 };

/** A client's frame. Its mask is zero, which leaves the payload as it is. */
export function frame(
  opcode: number,
  payload: string | Buffer,
  { last = true, masked = true, reserved = 0, length = Buffer.byteLength(payload) } = {},
): Buffer {
  const extended = Buffer.alloc(length < 126 ? 0 : length < 65_536 ? 2 : 8);
  if (extended.length === 2) extended.writeUInt16BE(length);
  if (extended.length === 8) extended.writeBigUInt64BE(BigInt(length));
  const size = [length, 126, 127][[0, 2, 8].indexOf(extended.length)];
  const head = Buffer.from([(last ? 0x80 : 0) | (reserved << 4) | opcode, (masked ? 0x80 : 0) | size]);
  return Buffer.concat([head, extended, Buffer.alloc(masked ? 4 : 0), Buffer.from(payload)]);
}

/** One text message in pieces of `size` bytes. */
export function fragments(text: string, size: number): Buffer[] {
  const bytes = Buffer.from(text);
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) => {
    const [start, end] = [index * size, (index + 1) * size];
    return frame(index ? OPCODE.more : OPCODE.text, bytes.subarray(start, end), { last: end >= bytes.length });
  });
}
