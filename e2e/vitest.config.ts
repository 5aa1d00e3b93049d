import { defineConfig } from "vitest/config";

const patience = { testTimeout: 90_000, hookTimeout: 90_000 };

/** `server/` runs on each database. The other folders choose their own. */
export default defineConfig({
  test: {
    maxWorkers: 4,
    projects: [
      { test: { ...patience, name: "sqlite", include: ["server/**/*.test.ts"] } },
      { test: { ...patience, name: "postgres", include: ["server/**/*.test.ts"], env: { TEST_DATABASE: "postgres" } } },
      { test: { ...patience, name: "once", include: ["{cli,cluster,sdk,app,trials}/**/*.test.ts"] } },
      { test: { testTimeout: 600_000, hookTimeout: 600_000, name: "consumers", include: ["consumers/*.test.ts"] } },
    ],
  },
});
