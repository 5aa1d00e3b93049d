/** A server that the kernel ends if it takes too much memory. It needs Linux. */

import type { Rig } from "../cluster/rig.ts";

const CAP_BYTES = 768 << 20;

/** It has the default limits unless `config` changes them, and a type `any` beside `doc`. */
export function cappedNode(rig: Rig, config = "") {
  return rig.node({
    database: "sqlite",
    config: `[types.any]\nschema = "any.json"\n[types.doc]\nschema = "any.json"\n${config}`,
    files: { "any.json": '{"type": "object"}' },
    args: ["--metrics", "127.0.0.1:0"],
    wrapper: ["prlimit", `--data=${CAP_BYTES}`, "--core=0"],
    // Each thread's stack and heap count towards the cap, so it must not depend on the number of cores.
    env: { TOKIO_WORKER_THREADS: "2" },
  });
}
