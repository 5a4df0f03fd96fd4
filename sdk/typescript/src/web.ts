/** The package for browsers and their workers, on ONNX Runtime's WebAssembly build, which has no telemetry. */
import * as runtime from "onnxruntime-web/wasm";

import { EdgesiftError } from "./errors.js";
import { Filter } from "./filter.js";
import type { Payload } from "./manifest.js";
import type { Storage } from "./outbox.js";
import type { Picture } from "./samples.js";

export * from "./index.js";

/** Loads the folder that `edgesift export --for mobile` wrote, from its URL. */
export function loadFilter(folder: string | URL): Promise<Filter> {
  runtime.env.wasm.numThreads ||= 1;
  async function read(name: string): Promise<Uint8Array> {
    // Revalidated, so that a cache cannot mix the files of two exports.
    const response = await fetch(`${String(folder).replace(/\/$/, "")}/${name}`, { cache: "no-cache" });
    if (!response.ok) throw new EdgesiftError(`cannot read ${response.url}: HTTP ${response.status}`);
    return new Uint8Array(await response.arrayBuffer());
  }
  return Filter.load({ runtime, telemetryOff: true, read, encodePicture });
}

/** A browser that cannot write the payload's format gives PNG. */
async function encodePicture({ data, width, height }: Picture, { format, quality }: Payload): Promise<Uint8Array> {
  const image = new ImageData(width, height);
  image.data.fill(255);
  data.forEach((byte, at) => (image.data[at + Math.floor(at / 3)] = byte));
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d")!.putImageData(image, 0, 0);
  const blob = await canvas.convertToBlob(quality ? { type: `image/${format}`, quality: quality / 100 } : {});
  return new Uint8Array(await blob.arrayBuffer());
}

/** An outbox in the origin's IndexedDB. */
export function indexedDbStorage(name = "edgesift"): Storage {
  let database: Promise<IDBDatabase> | undefined;
  const open = () =>
    new Promise<IDBDatabase>((resolve, reject) => {
      const request = indexedDB.open(name, 1);
      request.onupgradeneeded = () => request.result.createObjectStore("outbox");
      request.onerror = () => reject(request.error);
      request.onsuccess = () => {
        request.result.onclose = () => (database = undefined); // as when the user clears the site's data
        resolve(request.result);
      };
    });
  async function run<T>(mode: IDBTransactionMode, ask: (store: IDBObjectStore) => IDBRequest<T>): Promise<T> {
    const transaction = (await (database ??= open())).transaction("outbox", mode, { durability: "strict" });
    const request = ask(transaction.objectStore("outbox"));
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
    });
  }
  return {
    getAllKeys: async () => (await run("readonly", (store) => store.getAllKeys())).map(String),
    getItem: async (key) => (await run("readonly", (store) => store.get(key))) ?? null,
    setItem: async (key, value) => void (await run("readwrite", (store) => store.put(value, key))),
    removeItem: (key) => run("readwrite", (store) => store.delete(key)),
  };
}
