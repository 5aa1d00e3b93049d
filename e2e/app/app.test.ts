import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Browser } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { launchBrowser } from "../support/browser.ts";
import { eventually, Person, shows } from "./person.ts";
import { type Run, start } from "./run.ts";

let run: Run;
let browser: Browser;

beforeAll(async () => {
  run = await start();
  browser = await launchBrowser();
});

afterAll(async () => {
  await browser?.close();
  expect(await run.stop()).toMatchObject({ code: 0 });
});

/** The Content-Security-Policy is a second line of defence, so `bypassCSP` tests the first. */
async function visit(link: string, options = {}) {
  const context = await browser.newContext(options);
  const person = await Person.open(context, link);
  onTestFinished(async () => {
    await context.close();
    expect(person.surprises).toEqual([]);
  });
  return person;
}

/** A new workspace, with its people's way in and an outside agent's. */
function workspace(on = run) {
  const id = randomUUID();
  const post = async (token: string, command: object) => {
    const response = await fetch(`${on.url}/v1/workspaces/${id}/commands`, {
      method: "POST",
      headers: { Authorization: `Bearer ${token}` },
      body: JSON.stringify({ command_id: randomUUID(), command }),
    });
    expect(await response.json()).toMatchObject({ ok: true });
  };
  const send = (command: object) => post(on.mcp.token, command);
  return {
    send,
    create: (data: object, kind = "doc") => send({ type: "create_artifact", artifact_id: "a", kind, data }),
    join: (name: "Alice" | "Bob", options = {}) => visit(`${on.links[name]}&workspace=${id}`, options),
  };
}

/** The same, on a server of its own. */
async function workspaceWith(env: Record<string, string>) {
  const other = await start(env);
  onTestFinished(async () => void (await other.stop()));
  return workspace(other);
}

async function twoPeopleAt(data: object) {
  const { create, join } = workspace();
  await create(data);
  const people = await Promise.all([join("Alice"), join("Bob")]);
  for (const person of people) await person.field("Text").waitFor();
  return people;
}

async function allRead(people: Person[], text: string) {
  for (const person of people) await eventually(() => person.text()).toBe(text);
}

test("two people and the agent co-write a document, review a proposal and revert", async () => {
  const { join } = workspace();
  const [alice, bob] = await Promise.all([join("Alice"), join("Bob")]);
  await alice.header().getByTitle("Bob").waitFor();
  expect(alice.page.url()).not.toContain("token");

  await alice.say("draft a brief");
  await shows(bob.log(), "Done. You can edit it too.");
  await shows(bob.log(), "create_artifact done");
  const outline = await bob.text();
  expect(outline).toContain("# A brief");

  await Promise.all([alice.write(["Control+Home", "End"], " for May"), bob.write(["Control+End"], "Ask legal.")]);
  const written = `${outline.replace("# A brief", "# A brief for May")}Ask legal.`;
  await allRead([alice, bob], written);

  await alice.page.getByLabel("Suggest only").check();
  await alice.say("add a section on risks");
  await bob.click("Review: Add a section on risks");
  await shows(bob.field("Changes"), "## Risks");
  expect(await alice.text()).toBe(written);

  // Alice's edit comes in the middle of Bob's review, and both are kept.
  await bob.click("Edit");
  await bob.write(["Control+End"], "Supply is tight.");
  await alice.write(["Control+Home", "End"], " 4");
  await alice.saved();
  await bob.click("Accept with edits");
  const before = written.replace("May", "May 4");
  await allRead([alice, bob], `${before}\n\n## Risks\n\nWrite what the team knows about risks.\nSupply is tight.`);

  await alice.click("History");
  const entries = alice.page.getByRole("list", { name: "History" }).getByRole("listitem");
  await shows(entries.first(), "Add a section on risks (accepted proposal)");
  expect(await entries.last().innerText()).toMatch(/Agent\s+Created/);
  expect(await entries.nth(1).innerText()).toMatch(/Alice\s+edited text/i);
  await entries.nth(1).getByRole("button").click();
  await alice.click("Revert to this version");
  await allRead([bob], before);

  await bob.page.reload();
  await allRead([bob], before);
  await shows(bob.log(), "add a section on risks");
});

test("a plan is rejected, proposed again, accepted, worked on and archived", async () => {
  const { join } = workspace();
  const [alice, bob] = await Promise.all([join("Alice"), join("Bob")]);
  await alice.say("plan the party");
  await bob.click("Review: Create “The party”");
  await bob.click("Reject");
  await shows(bob.main(), "Nothing here yet");

  await alice.say("plan the launch");
  await bob.click("Review: Create “The launch”");
  await shows(bob.field("Changes"), "[To do] Build a first version");
  await bob.click("Accept");
  await alice.field("New task").fill("Tell support");
  await alice.field("New task").press("Enter");
  await bob.page.getByLabel("Status of Tell support").selectOption("Done");
  await bob.click("Remove Build a first version");
  await eventually(() => alice.field("Task").count()).toBe(3);
  await eventually(() => alice.page.getByLabel("Status of Tell support").inputValue()).toBe("done");
  expect(await alice.button(/The party/).count()).toBe(0);

  await bob.click("Archive");
  await alice.page.getByRole("region", { name: "Archived" }).getByRole("button").click();
  expect(await alice.field("New task").isDisabled()).toBe(true);
  await alice.click("Unarchive");
  await eventually(() => bob.field("New task").isEnabled()).toBe(true);
});

test("the agent's question is answered, its call approved or declined, and its run stopped", async () => {
  const alice = await workspace().join("Alice");
  for (const [message, button, outcome] of [
    ["ask", "Customers", "You answered: Customers"],
    ["publish", "Approve", "Approved."],
    ["publish", "Decline", "Declined,"],
  ]) {
    await alice.say(message);
    await alice.click(button);
    await shows(alice.log(), outcome);
    await alice.button("Stop").waitFor({ state: "hidden" });
  }
  await alice.say("ask");
  await alice.button("Customers").waitFor();
  await alice.click("Stop");
  await shows(alice.log(), "The agent was stopped.");
  expect(await alice.button("Customers").count()).toBe(0);
});

test("the reply of the agent that MODEL names shows while it streams, and stays when it is stopped", async () => {
  const events = [
    { type: "RUN_STARTED", threadId: "t", runId: "r" },
    { type: "TEXT_MESSAGE_START", messageId: "m", role: "assistant" },
    { type: "TEXT_MESSAGE_CONTENT", messageId: "m", delta: "Half a thought" },
  ];
  const model = createServer((_, response) => {
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of events) response.write(`data: ${JSON.stringify(event)}\n\n`);
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void model.close());
  await once(model, "listening");
  const { join } = await workspaceWith({ MODEL: `ag-ui:http://127.0.0.1:${(model.address() as AddressInfo).port}` });

  const alice = await join("Alice");
  await alice.say("Think");
  await shows(alice.log(), "Half a thought");
  await alice.click("Stop");
  await shows(alice.log(), "The agent was stopped.");
  expect((await alice.log().innerText()).match(/Half a thought/g)).toHaveLength(1);
});

test("the cursor stays by its text when another edits on both sides of it, and undo spares their edit", async () => {
  const [alice, bob] = await twoPeopleAt({ title: "Brief", text: "one\n\ntwo\n\nthree" });
  await alice.write(["Control+Home", "ArrowDown", "ArrowDown", "ArrowRight"], "[");
  await allRead([bob], "one\n\nt[wo\n\nthree");
  await bob.setOffline(true);
  await bob.write(["Control+Home"], "zero ");
  await bob.write(["Control+End"], " four");
  await shows(bob.header(), "1 unsent");
  await bob.setOffline(false);
  await allRead([alice], "zero one\n\nt[wo\n\nthree four");
  await alice.write([], "]");
  await allRead([alice, bob], "zero one\n\nt[]wo\n\nthree four");
  await alice.write(["Control+z", "Control+z", "Control+z"], "");
  await allRead([alice, bob], "zero one\n\ntwo\n\nthree four");

  for (const key of ["Home", "ArrowRight"]) await alice.field("Title").press(key);
  await bob.field("Title").fill("The Brief");
  await eventually(() => alice.field("Title").inputValue()).toBe("The Brief");
  await alice.page.keyboard.type("|");
  await eventually(() => bob.field("Title").inputValue()).toBe("The B|rief");
});

test("a conflict gives the person's text back, to be saved as a copy", async () => {
  const [alice, bob] = await twoPeopleAt({ text: "We ship on Friday" });
  await alice.setOffline(true);
  await alice.write(["Control+End", "Control+Shift+ArrowLeft"], "the first");
  // A message between them makes these two edits, which are refused one by one.
  await alice.say("I moved the date");
  await alice.write(["Control+End"], " of May");
  await bob.write(["Control+End", "Control+Shift+ArrowLeft"], "Monday");
  await bob.saved();
  await alice.setOffline(false);

  await shows(alice.page.getByRole("alert"), "We ship on the first of May");
  await allRead([alice, bob], "We ship on Monday");
  await alice.click("Save as a copy");
  await alice.page.getByRole("alert").waitFor({ state: "hidden" });
  await bob.button("Untitled").nth(1).click();
  await allRead([alice, bob], "We ship on the first of May");
});

test("HTML and script links that people or agents wrote stay text in every view", async () => {
  const html = `<img src=x onerror=alert(1)><script>alert(2)</script>`;
  const text = `${html}\n\n[link](javascript:alert(3)) ![picture](/picture.png)`;
  const { create, send, join } = workspace();
  await create({ title: html, text });
  const patch = { kind: "text_edits", edits: [{ old: "[link]", new: `${html} [link]` }] };
  const change = { type: "edit_artifact", artifact_id: "a", base_version: 1, patch, summary: html };
  await send({ type: "propose_change", change, rationale: html });
  const alice = await join("Alice", { bypassCSP: true });
  const showsAsText = async (view: ReturnType<Person["main"]>) => {
    await shows(view, html);
    expect(await alice.page.locator("#root").locator("img[src], script, [href^=javascript]").count()).toBe(0);
  };

  await showsAsText(alice.field("Text"));
  await alice.click("Preview");
  await showsAsText(alice.main());
  await alice.say(text);
  await showsAsText(alice.log());
  await shows(alice.log(), "I wait for your approval.");
  await alice.page.getByRole("region", { name: "To review" }).getByRole("button").click();
  await showsAsText(alice.field("Changes"));
  await alice.click("Accept");
  await alice.click("History");
  await showsAsText(alice.page.getByRole("list", { name: "History" }));
});

test("a kind that the app does not know is shown as JSON", async () => {
  const [config, schema] = [`${run.folder}/other.toml`, `${run.folder}/note.json`];
  writeFileSync(config, '[types.note]\nschema = "note.json"');
  writeFileSync(schema, '{ "type": "object" }');
  const { create, join } = await workspaceWith({ ARTIFACTR_CONFIG: config });
  await create({ mood: "<b>calm</b>" }, "note");
  await shows((await join("Alice")).main(), '"mood": "<b>calm</b>"');
});

test("on a narrow screen, the keyboard alone starts a document and reaches the thread", async () => {
  const alice = await workspace().join("Alice", { viewport: { width: 360, height: 640 } });
  const tabTo = async (target: ReturnType<Person["main"]>) => {
    await target.waitFor();
    const hasFocus = () => target.evaluate((element) => element === document.activeElement);
    for (let presses = 0; presses < 20 && !(await hasFocus()); presses++) await alice.page.keyboard.press("Tab");
    expect(await hasFocus()).toBe(true);
  };
  for (const [target, keys] of [
    [alice.button("Browse"), "\n"],
    [alice.button("New Document"), "\n"],
    [alice.field("Text"), "Notes"],
    [alice.button("Thread"), "\n"],
    [alice.field("Message"), "add a section on keys\n"],
    [alice.button("Work"), "\n"],
  ] as const) {
    await tabTo(target);
    await alice.page.keyboard.type(keys);
  }
  await eventually(() => alice.text()).toContain("Notes\n\n## Keys");
  expect(await alice.page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
});

test.each([
  { what: "no token", fragment: "", says: "You need a link" },
  { what: "a wrong token", fragment: "#token=wrong", says: "Open a new link" },
])("a link with $what says what to do", async ({ fragment, says }) => {
  await shows((await visit(`${run.url}/${fragment}`)).page.locator("body"), says);
});
