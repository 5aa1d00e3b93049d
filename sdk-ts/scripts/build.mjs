/** Builds dist/ from src/ and wasm/, and packs it as artifactr-sdk-VERSION.tgz. */

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const run = (command, ...args) => execFileSync(command, args, { stdio: ["ignore", "ignore", "inherit"] });

/** wasm-opt is slow, so its result is kept by the hash of what went in. */
function shrink(source) {
  if (!existsSync(source)) throw new Error(`${source} is missing: run \`make sdk\` at the repository's root.`);
  const features = ["bulk-memory", "multivalue", "nontrapping-float-to-int", "reference-types", "sign-ext", "simd"];
  // Like functions next to each other, and few inlined, make it compress better.
  const compressing = ["--reorder-functions-by-name", "--one-caller-inline-max-function-size=30"];
  const passes = [
    "--dealign",
    "--gufa",
    "-Oz",
    "--flatten",
    "--rereloop",
    "-Oz",
    "--skip-pass=merge-similar-functions",
  ];
  const shrinking = [...passes, "--low-memory-unused", "--zero-filled-memory", ...compressing];
  // A call costs more than the smallest functions do.
  const flags = [
    ...shrinking,
    "--always-inline-max-function-size=8",
    "--strip-debug",
    "--strip-producers",
    ...features.map((name) => `--enable-${name}`),
  ];
  const hash = createHash("sha256").update(readFileSync(source)).update(flags.join()).digest("hex");
  const shrunk = `node_modules/.cache/${hash}.wasm`;
  mkdirSync("node_modules/.cache", { recursive: true });
  if (!existsSync(shrunk)) run("node_modules/.bin/wasm-opt", source, ...flags, "-o", shrunk);
  return readFileSync(shrunk);
}

const wasm = shrink("wasm/client_bg.wasm");
const base64Module = `export default "${wasm.toString("base64")}";\n`;

/** Bundles one entry. `imports` maps the endings of import paths to what stands in for them. */
function bundle(entry, outfile, { imports = {}, ...options } = {}) {
  const setup = (esbuild) => {
    esbuild.onResolve({ filter: /^\./ }, ({ path, kind }) =>
      kind === "entry-point" ? undefined : Object.entries(imports).find(([ending]) => path.endsWith(ending))?.[1],
    );
    esbuild.onLoad({ filter: /./, namespace: "wasm" }, () => ({ contents: base64Module }));
  };
  const format = outfile.includes("/cjs/") ? "cjs" : "esm";
  const shared = { bundle: true, packages: "external", target: "es2022", logLevel: "warning" };
  return build({ ...shared, entryPoints: [entry], outfile, format, plugins: [{ name: "imports", setup }], ...options });
}

rmSync("dist", { recursive: true, force: true });
await bundle("src/index.ts", "dist/browser.js", { imports: { "/wasm-base64.js": { external: true } } });
for (const folder of ["dist", "dist/cjs"]) {
  await bundle("src/index.ts", `${folder}/index.js`, {
    platform: "node",
    inject: ["src/platforms/node-globals.ts"],
    imports: {
      "/platforms/browser.js": { path: `${process.cwd()}/src/platforms/node.ts` },
      "/wasm-base64.js": { path: "wasm", namespace: "wasm" },
    },
  });
  await bundle("src/react/index.ts", `${folder}/react/index.js`, {
    banner: { js: '"use client";' },
    imports: { "../index.js": { path: "artifactr-sdk", external: true } },
  });
  await bundle("src/rest.ts", `${folder}/rest.js`, { platform: "node" });
}
writeFileSync("dist/client.wasm", wasm);
writeFileSync("dist/wasm-base64.js", base64Module);
writeFileSync("dist/cjs/package.json", '{ "type": "commonjs" }\n');

execFileSync("node_modules/.bin/tsc", ["-p", "tsconfig.build.json"], { stdio: "inherit" });
for (const folder of ["dist", "dist/cjs"]) cpSync("dist/types", folder, { recursive: true });
rmSync("dist/types", { recursive: true });
cpSync("../LICENSE", "dist/LICENSE");
run("npm", "pack", "--loglevel=error");
