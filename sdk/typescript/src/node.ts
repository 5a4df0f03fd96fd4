/** The package for Node, on onnxruntime-node. */
import * as files from "node:fs/promises";
import { join, resolve } from "node:path";
import { isMainThread } from "node:worker_threads";

import { EdgesiftError, explained } from "./errors.js";
import { Filter } from "./filter.js";
import type { Storage } from "./outbox.js";

export * from "./index.js";

// The runtime reads this when it starts. A worker has only a copy of the environment, which it inherits.
if (isMainThread) process.env.ORT_DISABLE_TELEMETRY = "1";

/** Loads the folder that `edgesift export --for mobile` wrote. */
export async function loadFilter(folder: string): Promise<Filter> {
  if (process.env.ORT_DISABLE_TELEMETRY !== "1") {
    throw new EdgesiftError(
      "ONNX Runtime would send telemetry; import edgesift/node in the main thread before a worker starts",
    );
  }
  const runtime = await explained("cannot load onnxruntime-node", () => import("onnxruntime-node"));
  return Filter.load({ runtime, telemetryOff: true, read: (name) => files.readFile(join(folder, name)) });
}

/** An outbox in a folder, with a file for each entry that only this user can read. */
export function folderStorage(path: string): Storage {
  const folder = resolve(path);
  const sync = async (name: string, flags: string, content?: string) => {
    const file = await files.open(name, flags, 0o600);
    try {
      if (content) await file.writeFile(content);
      await file.sync();
    } finally {
      await file.close();
    }
  };
  return {
    async getAllKeys() {
      await files.mkdir(folder, { recursive: true, mode: 0o700 });
      return files.readdir(folder);
    },
    getItem: (key) =>
      files
        .readFile(join(folder, key), "utf8")
        .catch((error) => (error.code === "ENOENT" ? null : Promise.reject(error))),
    async setItem(key, value) {
      const draft = join(folder, `${key}.draft`);
      try {
        await sync(draft, "w", value);
        await files.rename(draft, join(folder, key));
      } finally {
        await files.rm(draft, { force: true });
      }
      await sync(folder, "r").catch(() => {}); // Windows cannot sync a folder
    },
    removeItem: (key) => files.rm(join(folder, key), { force: true }),
  };
}
