/** What a browser downloads for the SDK. Run as a program, it fails if that is over the ceiling. */

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const CEILING_BYTES = 150_000;
const PACKAGE = fileURLToPath(new URL("..", import.meta.url));

/** Gzipped bytes: the main entry and the hooks, minified with their dependencies except React, and the wasm. */
export async function downloadSize() {
  const { outputFiles } = await build({
    stdin: { contents: 'export * from "artifactr-sdk"; export * from "artifactr-sdk/react";', resolveDir: PACKAGE },
    external: ["react", "./wasm-base64.js"],
    tsconfigRaw: {},
    bundle: true,
    minify: true,
    format: "esm",
    write: false,
  });
  const gzipped = (bytes) => gzipSync(bytes, { level: 9 }).length;
  const [script, wasm] = [gzipped(outputFiles[0].contents), gzipped(readFileSync(`${PACKAGE}/dist/client.wasm`))];
  return { script, wasm, total: script + wasm };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const { script, wasm, total } = await downloadSize();
  console.log(
    `A browser downloads ${total} bytes gzipped (script ${script}, wasm ${wasm}), of ${CEILING_BYTES} allowed.`,
  );
  if (total > CEILING_BYTES) process.exitCode = 1;
}
