/** Type tests, against the built package. They pass if this compiles. */

import { type ArtifactrError, connect, type Data, type Item, type Outcome } from "artifactr-sdk";
import { useArtifact } from "artifactr-sdk/react";
import { createRestClient } from "artifactr-sdk/rest";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

/** Compiles only if `value` is exactly of the type given, so `any` does not pass. */
declare function exactly<Expected>(): <Actual>(
  value: Actual & (Same<Actual, Expected> extends true ? unknown : never),
) => void;

interface Doc {
  text: string;
}
interface Plan {
  tasks: { title: string }[];
}

const options = { url: "", workspace: "", token: "" };
const ws = connect<{ doc: Doc; plan: Plan }>(options);

const artifact = ws.artifact("a");
exactly<string | undefined>()(artifact?.data.text);
if (artifact?.kind === "doc") exactly<string>()(artifact.data.text);
if (artifact?.kind === "plan") exactly<Plan["tasks"]>()(artifact.data.tasks);
exactly<Doc | undefined>()(ws.artifact("a", "doc")?.data);
exactly<Plan[]>()(ws.artifacts("plan").map(({ data }) => data));
exactly<Data | undefined>()(connect(options).artifact("a")?.data);
export const useData = () => exactly<Data | undefined>()(useArtifact("a")?.data);

exactly<string>()(ws.create("doc", { text: "" }).id);
exactly<Outcome>()(await ws.create("doc", { text: "" }));
exactly<Outcome | null>()(await ws.edit("a", (plan) => exactly<Plan>()(plan), { kind: "plan" }));
// @ts-expect-error: there is no such kind
ws.create("note", {});
// @ts-expect-error: that is another kind's data
ws.create("doc", { tasks: [] });
// @ts-expect-error: no kind has this field
ws.edit("a", (doc) => doc.body);
// @ts-expect-error: a command needs its fields
ws.send({ type: "rename_thread", thread_id: "t" });
// @ts-expect-error: lists are not to be changed
ws.artifacts().pop();

declare const item: Item;
if (item.type === "message") exactly<"unsent" | "streaming" | "stored">()(item.progress);
if (item.type === "tool") exactly<string>()(item.name);
// @ts-expect-error: only some items have content
item.content;

declare const error: ArtifactrError;
if (error.rejection?.type === "version_conflict") exactly<number>()(error.rejection.head);
if (error.attempted?.type === "edit") exactly<Data>()(error.attempted.data);

const rest = createRestClient(options);
const path = { workspace_id: "w", artifact_id: "a" };
const { data } = await rest.GET("/v1/workspaces/{workspace_id}/artifacts/{artifact_id}", { params: { path } });
exactly<number | undefined>()(data?.version);
// @ts-expect-error: there is no such route
rest.GET("/v1/nothing");
