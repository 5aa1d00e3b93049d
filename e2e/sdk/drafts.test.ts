import { expect, test } from "vitest";
import { eventually } from "../support/client.ts";
import { online, useServer } from "./rig.ts";

const rig = useServer(() => ({
  config: '[types.any]\nschema = "any.json"',
  files: { "any.json": '{"type":"object"}' },
}));

test("seeded random edits of lists, objects and long texts show and store exactly what the draft held", async () => {
  const alice = await rig.workspace();
  const ws = await online(alice);
  let seed = 1;
  const below = (bound: number) => {
    seed = (seed * 48271) % 2147483647;
    return seed % bound;
  };
  const letters = ["😀", "😁", "𝐀", "🐀", "é", "a", " ", "\n"];
  const some = (most: number, make) => Array.from({ length: below(most) }, make);
  const spliced = (list, make) => list.toSpliced(below(list.length + 1), below(3), ...some(3, make));
  const changes = [
    (data) => ({ text: spliced([...data.text], () => letters[below(letters.length)]).join("") }),
    (data) => ({ list: spliced(data.list, () => ({ n: below(3), in: some(3, () => below(2)) })) }),
    (data) => ({ list: data.list.map((item) => ({ ...item, n: below(4) ? item.n : undefined })) }),
    () => ({ [`key${below(3)}`]: [undefined, null, { deep: [below(2)] }, [below(2)]][below(4)] }),
  ];
  let expected = { text: letters.join("").repeat(40), list: [] };
  await ws.create("any", expected, { id: "a" });
  for (let round = 0; round < 400; round += 1) {
    const change = changes[below(changes.length)](expected);
    expected = JSON.parse(JSON.stringify({ ...expected, ...change }));
    const edit = ws.edit("a", (draft) => Object.assign(draft, change));
    expect(ws.artifact("a").data).toStrictEqual(expected);
    if (round % 10 === 9) await edit;
  }
  await eventually(() => ws.status.pending === 0, "the last edit");
  expect((await alice.get("artifacts/a")).data).toStrictEqual(expected);
});

test("an edit leaves exact the integers that JavaScript would round", async () => {
  const alice = await rig.workspace();
  const body = `{"command_id":"c","command":{"type":"create_artifact","artifact_id":"a","kind":"any","data":{"ids":[9007199254740993,1]}}}`;
  await alice.request("commands", { method: "POST", body });
  const ws = await online(alice);
  await ws.edit("a", ({ ids }) => ids.unshift(2));
  await ws.edit("a", ({ ids }) => ids.reverse().push(3));
  await ws.edit("a", ({ ids }) => ids.reverse());
  const stored = await fetch(`${alice.base}/artifacts/a`, { headers: alice.headers });
  expect(await stored.text()).toContain("[3,2,9007199254740993,1]");
});

test("an edit that may have moved integers that JavaScript cannot tell apart is refused, and others land", async () => {
  const alice = await rig.workspace();
  const data = `{"title":"","rows":[{"id":9007199254740992,"n":1},{"id":9007199254740993,"n":2}]}`;
  const body = `{"command_id":"c","command":{"type":"create_artifact","artifact_id":"a","kind":"any","data":${data}}}`;
  await alice.request("commands", { method: "POST", body });
  const ws = await online(alice);
  for (const move of [
    ({ rows }) => rows.reverse(),
    ({ rows }) => rows.shift(),
    ({ rows }) => rows.copyWithin(0, 1),
    ({ rows }) => Object.assign(rows[0], { id: rows[1].id }),
    (draft) => Object.assign(draft, { title: ws.artifact("a").data.rows[1].id }),
  ]) {
    await expect(ws.edit("a", move)).rejects.toMatchObject({
      rejection: { type: "patch_failed" },
      attempted: { type: "edit" },
    });
  }
  await ws.edit("a", (draft) => Object.assign(draft, { title: "Rows", note: "Two" }));
  const stored = await fetch(`${alice.base}/artifacts/a`, { headers: alice.headers });
  expect(await stored.text()).toContain(`[{"id":9007199254740992,"n":1},{"id":9007199254740993,"n":2}]`);
});

test("an edit that returns new data in place of changing its draft is refused", async () => {
  const ws = await online(await rig.workspace());
  await ws.create("any", { text: "Old", child: { text: "Old", child: null } }, { id: "a" });
  await expect(ws.edit("a", ({ text, ...rest }) => rest)).rejects.toThrow(/change its draft/);
  expect(await ws.edit("a", ({ child }) => Object.assign(child, { text: "Old" }))).toBeNull();
  await expect(ws.edit("a", (draft) => ({ ...draft, text: "New" }))).rejects.toThrow(/change its draft/);
  expect(await ws.edit("a", (draft) => Object.assign(draft, { text: "Old" }))).toBeNull();
});
