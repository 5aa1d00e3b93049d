import { defineConfig } from "vite";

export default defineConfig({
  // The SDK is linked from the folder above, which has a React of its own. An installed SDK needs no settings.
  resolve: { dedupe: ["react", "react-dom"] },
  // The hooks' "use client" is for frameworks that render on a server, and means nothing here.
  build: { chunkSizeWarningLimit: 1200, rolldownOptions: { checks: { moduleLevelDirective: false } } },
  // For `npm run dev`, beside `make run`.
  server: {
    proxy: { "/v1": { target: `http://${process.env.ARTIFACTR_LISTEN ?? "127.0.0.1:7400"}`, ws: true } },
    fs: { allow: [".."] },
  },
});
