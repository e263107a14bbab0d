import { readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import type { Plugin } from "vite";
import { defineConfig } from "vitest/config";

const OUT = "tb_tpu_profile/_built/static";
const KEEP_OLD_CHUNKS_MS = 30 * 60_000;

/** A page that is open during a rebuild still loads its own chunks, so they go only later. */
function pruneOldChunks(): Plugin {
  return {
    name: "prune-old-chunks",
    writeBundle(_options, bundle) {
      for (const name of readdirSync(join(OUT, "chunks"))) {
        const path = join(OUT, "chunks", name);
        const old = Date.now() - statSync(path).mtimeMs > KEEP_OLD_CHUNKS_MS;
        if (old && !(`chunks/${name}` in bundle)) rmSync(path);
      }
    },
  };
}

export default defineConfig({
  base: "./",
  publicDir: false,
  plugins: [pruneOldChunks()],
  build: {
    outDir: OUT,
    emptyOutDir: false,
    sourcemap: false,
    reportCompressedSize: false,
    chunkSizeWarningLimit: 900,
    modulePreload: { polyfill: false },
    license: { fileName: "licenses.md" },
    rolldownOptions: {
      input: "frontend/src/index.ts",
      preserveEntrySignatures: "allow-extension",
      output: {
        entryFileNames: "index.js",
        chunkFileNames: "chunks/[name]-[hash].js",
        assetFileNames: "chunks/[name]-[hash][extname]",
      },
    },
  },
  test: { include: ["frontend/**/*.test.{ts,tsx}"], environment: "happy-dom" },
});
