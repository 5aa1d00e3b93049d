import { once } from "node:events";
import { afterAll, beforeAll, expect, test } from "vitest";
import { follow, note, Rig } from "../cluster/rig.ts";
import { Client, type Json } from "../support/client.ts";
import { cappedNode } from "./capped.ts";
import { fragments, frame, OPCODE } from "./frames.ts";

const MAX_BYTES = 4 << 20;
const TEXT = "日本🙂";
const COMMAND = JSON.stringify({ type: "command", command_id: "raw", command: note(TEXT) });
const ofBytes = (size: number) => COMMAND + " ".repeat(size - Buffer.byteLength(COMMAND));

const rig = new Rig();
let url: string;
beforeAll(async () => {
  [{ url }] = await cappedNode(rig);
});
afterAll(() => rig.end());

/** Writes these bytes to a new socket, past its library. */
async function write(frames: Buffer[]) {
  const client = await Client.open(url);
  const socket = await follow(client);
  for (const bytes of frames) (socket.raw as Json)._socket.write(bytes);
  return { client, socket };
}

test.for<[string, () => Buffer[]]>([
  ["in fragments of one byte, which split its characters", () => fragments(COMMAND, 1)],
  ["written a byte at a time", () => [...frame(OPCODE.text, COMMAND)].map((byte) => Buffer.of(byte))],
  ["with pings between its fragments", () => fragments(COMMAND, 9).flatMap((f) => [f, frame(OPCODE.ping, "")])],
  [
    "with 50,000 empty fragments in it",
    () => fragments(COMMAND, 9).toSpliced(1, 0, ...Array(50_000).fill(frame(OPCODE.more, "", { last: false }))),
  ],
  ["of exactly the size limit", () => [frame(OPCODE.text, ofBytes(MAX_BYTES))]],
  ["of exactly the size limit, in fragments", () => fragments(ofBytes(MAX_BYTES), 60_000)],
])("a command %s applies", async ([, frames]) => {
  const { socket } = await write(frames());
  expect(await socket.until("command_result")).toMatchObject([{ event: { data: TEXT } }, { ok: true }]);
});

test.for<[string, number, () => Buffer[]]>([
  ["a frame one byte over the limit", 1009, () => [frame(OPCODE.text, ofBytes(MAX_BYTES + 1))]],
  ["a frame that claims a terabyte", 1009, () => [frame(OPCODE.text, "", { length: 2 ** 40 })]],
  ["a frame that claims 2^63 bytes", 1009, () => [frame(OPCODE.text, "", { length: 2 ** 63 })]],
  ["fragments that add up past the limit", 1009, () => fragments(ofBytes(3 * MAX_BYTES), 60_000)],
  ["text that is not UTF-8", 1007, () => [frame(OPCODE.text, Buffer.of(0x22, 0xff, 0x22))]],
  ["text that ends within a character", 1007, () => [frame(OPCODE.text, Buffer.from(TEXT).subarray(0, -1))]],
  ["a frame with no mask", 1002, () => [frame(OPCODE.text, COMMAND, { masked: false })]],
  ["a frame with a reserved bit", 1002, () => [frame(OPCODE.text, COMMAND, { reserved: 4 })]],
  ["an unknown opcode", 1002, () => [frame(3, COMMAND)]],
  ["a fragment that continues nothing", 1002, () => [frame(OPCODE.more, COMMAND)]],
  ["a message that starts within another", 1002, () => [fragments(COMMAND, 9)[0], frame(OPCODE.text, COMMAND)]],
  ["a ping in fragments", 1002, () => [frame(OPCODE.ping, "", { last: false })]],
  ["a ping over 125 bytes", 1002, () => [frame(OPCODE.ping, "x".repeat(126))]],
  ["a close with half a code", 1002, () => [frame(OPCODE.close, Buffer.of(3))]],
  ["a close with a code that may not be sent", 1002, () => [frame(OPCODE.close, Buffer.of(3, 237))]],
])("%s closes the socket with %i, and nothing after it applies", async ([, code, frames]) => {
  const { client, socket } = await write([...frames(), frame(OPCODE.text, COMMAND)]);
  expect((await socket.closed).code).toBe(code);
  expect(await client.get("events")).toEqual([]);
});

test.for<[string, Buffer]>([
  ["a binary frame", frame(OPCODE.binary, COMMAND)],
  ["an empty frame", frame(OPCODE.text, "")],
  ["half of a JSON value", frame(OPCODE.text, COMMAND.slice(0, 40))],
  ["two JSON values", frame(OPCODE.text, COMMAND + COMMAND)],
  ["a million open brackets", frame(OPCODE.text, "[".repeat(1_000_000))],
  ["a type of a megabyte", frame(OPCODE.text, JSON.stringify({ type: "x".repeat(1 << 20) }))],
])("%s gets a short error, and the socket goes on", async ([, bytes]) => {
  const { socket } = await write([bytes, frame(OPCODE.text, COMMAND)]);
  const answers = await socket.until("command_result");
  expect(answers).toMatchObject([{ type: "error" }, { seq: 1 }, { ok: true }]);
  expect(answers[0].message.length).toBeLessThan(2000);
});

test("a ping's payload comes back in the pong", async () => {
  const { socket } = await write([]);
  socket.raw.ping("payload");
  expect(`${await once(socket.raw, "pong")}`).toBe("payload");
});
