import { defineConfig } from "vite";

export default defineConfig({
  base: "/static/",
  build: {
    outDir: "../static",
    emptyOutDir: true,
    license: { fileName: "licenses.md" },
    modulePreload: false,
    reportCompressedSize: false,
    // The bundle is committed, so its names stay the same. The server forbids stale copies in caches.
    rollupOptions: { output: { entryFileNames: "app.js", assetFileNames: "app[extname]" } },
  },
  // These tests are of pure functions, so they may share one thread.
  test: { pool: "threads", isolate: false, fileParallelism: false },
});
