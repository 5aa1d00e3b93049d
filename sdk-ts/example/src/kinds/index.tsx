/** How each kind of artifact is shown. To support a kind of your own, add it to `KINDS`. */

import type { Data } from "artifactr-sdk";
import type { ReactNode } from "react";
import { doc } from "./doc";
import { sortKeys } from "./order";
import { plan } from "./plan";

export interface EditorProps<T> {
  data: T;
  /** Makes a change, by changing a draft of the data. */
  edit: (change: (draft: T) => void) => void;
  readOnly: boolean;
}

export interface Kind<T> {
  label: string;
  blank: T;
  title(data: T): string;
  /** The data as people compare it, in diffs. */
  asText(data: T): string;
  Editor(props: EditorProps<T>): ReactNode;
}

export const KINDS = new Map<string, Kind<Data>>([
  ["doc", doc],
  ["plan", plan],
]);

const json: Kind<Data> = {
  label: "JSON",
  blank: {},
  title: () => "",
  asText: (data) => `${JSON.stringify(data, sortKeys, 2)}\n`,
  Editor: ({ data }) => <pre>{json.asText(data)}</pre>,
};

export const kindOf = (kind: string): Kind<Data> => KINDS.get(kind) ?? json;

export function titleOf({ id, kind, data }: { id: string; kind: string; data: Data }): string {
  return KINDS.has(kind) ? kindOf(kind).title(data) || "Untitled" : `${kind} ${id}`;
}
