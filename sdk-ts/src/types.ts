/** What an application sees. Objects keep the protocol's field names. */

import type * as wire from "./generated/wire.js";

/** Add `kinds` to this by module augmentation, and `connect` and the hooks are typed with no type argument. */
// biome-ignore lint/suspicious/noEmptyInterface: only an interface can be augmented
export interface Register {}

/** The registered data types by kind, or else any JSON object for any kind. */
export type DefaultKinds = Register extends { kinds: infer Kinds } ? Kinds : Record<string, wire.Data>;

export type KindOf<Kinds> = keyof Kinds & string;

type FieldsOf<T> = T extends unknown ? keyof T : never;

/** A field of another kind reads as `undefined`, so that it can be read before narrowing. */
type Among<T, All> = [Exclude<FieldsOf<All>, keyof T>] extends [never]
  ? T
  : T & { [Field in Exclude<FieldsOf<All>, keyof T>]?: undefined };

/** An artifact as the view shows it. `kind` narrows `data`. */
export type Artifact<Kinds = DefaultKinds, Kind extends KindOf<Kinds> = KindOf<Kinds>> = {
  [K in Kind]: Readonly<Omit<wire.ArtifactHeader, "kind"> & { kind: K; data: Among<Kinds[K], Kinds[Kind]> }>;
}[Kind];

/** One thing in a thread. `type` narrows it. */
export type Item = Readonly<Omit<wire.Item, "body"> & wire.ItemBody>;

export type Message = Extract<Item, { type: "message" }>;

/** A thread with what is held of its history. */
export interface ThreadView extends Readonly<wire.Thread> {
  /** Messages, reasoning, tool calls and runs that did not complete, oldest first. */
  readonly items: readonly Item[];
  readonly messages: readonly Message[];
  /** The run that is running or paused. */
  readonly run: wire.Run | null;
  /** Whether `loadOlder` has more to fetch. */
  readonly has_older: boolean;
}

/** Besides the machine's codes: a bad argument, and wasm that could not be loaded or run. */
export type ErrorCode = wire.ProblemCode | "invalid" | "wasm";

export interface Problem extends Omit<wire.Problem, "code"> {
  code: ErrorCode;
}

export interface Status extends Readonly<Omit<wire.Status, "error">> {
  /** Why it is not online. */
  readonly error: Problem | null;
  /** Why unconfirmed work would not survive a reload. */
  readonly storage_error: string | null;
}

/** A call that makes something, whose id is known at once. */
export type Creation = Promise<wire.Outcome> & { readonly id: string };
