/** The packed SDK, unpacked into a project of its own so that it resolves as an install would. */

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT } from "./server.ts";

const SOURCE = join(ROOT, "sdk-ts");
const manifest = JSON.parse(readFileSync(join(SOURCE, "package.json"), "utf8"));

export const TARBALL = join(SOURCE, `artifactr-sdk-${manifest.version}.tgz`);

/** Makes `folder` a project with the SDK, what it declares that it needs, and React. */
export function install(folder: string): string {
  const modules = join(folder, "node_modules");
  mkdirSync(join(modules, "artifactr-sdk"), { recursive: true });
  execFileSync("tar", ["-xzf", TARBALL, "--strip-components=1", "-C", join(modules, "artifactr-sdk")]);
  for (const name of [...Object.keys(manifest.dependencies), "react", "react-dom"]) {
    symlinkSync(join(SOURCE, "node_modules", name), join(modules, name));
  }
  writeFileSync(join(folder, "package.json"), '{ "private": true, "type": "module" }');
  return folder;
}

/** One project for each tarball. Test files race to make it, so it is moved into place when it is whole. */
function sharedProject(): string {
  if (!existsSync(TARBALL)) throw new Error(`${TARBALL} is missing: run \`make sdk\`.`);
  const hash = createHash("sha256").update(ROOT).update(readFileSync(TARBALL)).digest("hex").slice(0, 16);
  const project = join(tmpdir(), `artifactr-sdk-${hash}`);
  if (existsSync(join(project, "rest.js"))) return project;
  const draft = install(mkdtempSync(`${project}-`));
  for (const [file, entry] of Object.entries({ "sdk.js": "artifactr-sdk", "rest.js": "artifactr-sdk/rest" })) {
    writeFileSync(join(draft, file), `export * from "${entry}";\n`);
  }
  try {
    renameSync(draft, project);
  } catch (error) {
    rmSync(draft, { recursive: true });
    if (!existsSync(project)) throw error;
  }
  return project;
}

/** A folder from which `artifactr-sdk` resolves. */
export const PROJECT = sharedProject();

const load = (file: string) => import(/* @vite-ignore */ pathToFileURL(join(PROJECT, file)).href);

export const sdk: typeof import("../../sdk-ts/src/index.ts") = await load("sdk.js");
export const rest: typeof import("../../sdk-ts/src/rest.ts") = await load("rest.js");
export const { connect } = sdk;
