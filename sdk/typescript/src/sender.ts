import { describe } from "./errors.js";
import type { Entry, Outbox } from "./outbox.js";
import type { Result } from "./result.js";
import { RefusedError, type Transport } from "./transport.js";

const BATCH_SAMPLES = 64;
const BATCH_BYTES = 1 << 20;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Empties the outbox, and hands each answer to whoever should have it. It holds no timer while it is idle. */
export class Sender {
  closed = false;
  lastError?: string;
  // The events that a `classify` call is waiting for, with their answers once they are in.
  readonly #awaited = new Map<string | undefined, Result | undefined>();
  readonly #watchers = new Set<() => void>();
  readonly #running: Promise<void>;
  #batchSamples = BATCH_SAMPLES;

  constructor(
    readonly outbox: Outbox,
    private readonly transport: Transport,
    private readonly onResult: (result: Result) => unknown,
  ) {
    this.#running = this.#run();
  }

  /** Stores the entry and, given a timeout, waits that long for its answer. */
  async send(entry: Entry, timeoutMs?: number): Promise<Result> {
    const id = entry.result.eventId;
    if (timeoutMs !== undefined) this.#awaited.set(id, undefined);
    try {
      await this.outbox.add(entry);
      this.#notify();
      if (timeoutMs !== undefined) await this.waitFor(() => this.#awaited.get(id) !== undefined, timeoutMs);
      return this.#awaited.get(id) ?? entry.result;
    } finally {
      this.#awaited.delete(id);
    }
  }

  /** Until `done`, the timeout or `close`. */
  waitFor(done: () => boolean, timeoutMs?: number): Promise<void> {
    return new Promise((resolve) => {
      const end = () => {
        clearTimeout(timer);
        this.#watchers.delete(watch);
        resolve();
      };
      const watch = () => (this.closed || done()) && end();
      const timer = timeoutMs === undefined ? undefined : setTimeout(end, Math.min(timeoutMs, LONGEST_TIMER_MS));
      this.#watchers.add(watch);
      watch();
    });
  }

  async callBack(result: Result): Promise<void> {
    try {
      await this.onResult(result);
    } catch (error) {
      console.error("edgesift: onResult threw", error);
    }
  }

  close(): Promise<void> {
    this.closed = true;
    this.transport.abort();
    this.#notify();
    return this.#running;
  }

  #notify(): void {
    for (const watch of this.#watchers) watch();
  }

  async #run(): Promise<void> {
    let pause = FIRST_PAUSE_MS;
    while (true) {
      await this.waitFor(() => this.outbox.size > 0);
      if (this.closed) return;
      try {
        // An empty call first, so that an outage or a refused token does not upload the same samples over and over.
        if (this.lastError !== undefined) await this.transport.classify([]);
        await this.#sendBatch();
        this.lastError = undefined;
        pause = FIRST_PAUSE_MS;
        this.#batchSamples = Math.min(2 * this.#batchSamples, BATCH_SAMPLES);
        this.#notify();
      } catch (error) {
        this.lastError = describe(error);
        await this.waitFor(() => false, (pause * (1 + Math.random())) / 2);
        pause = Math.min(2 * pause, LONGEST_PAUSE_MS);
        this.#batchSamples = Math.ceil(this.#batchSamples / 2);
      }
    }
  }

  async #sendBatch(): Promise<void> {
    const sent = new Map<string, Entry>();
    for (const [name, entry] of await this.outbox.oldest(this.#batchSamples, BATCH_BYTES)) {
      if (entry) sent.set(name, entry);
      else
        await this.#settle(name, {
          status: "failed",
          key: "",
          score: NaN,
          error: "an entry of the outbox was damaged",
        });
    }
    if (!sent.size || this.closed) return;
    const entries = [...sent.values()];
    const results = await this.transport.classify(entries).catch((error): Result[] => {
      // Smaller batches will single out the one at fault.
      if (!(error instanceof RefusedError) || entries.length > 1) throw error;
      return [{ ...entries[0].result, status: "failed", error: error.message }];
    });
    for (const name of sent.keys()) await this.#settle(name, results.shift()!);
  }

  async #settle(name: string, result: Result): Promise<void> {
    this.lastError = undefined; // before the app can see that the trouble is over
    if (this.#awaited.has(result.eventId)) {
      this.#awaited.set(result.eventId, result);
      this.#notify();
    } else {
      await this.callBack(result);
    }
    await this.outbox.remove(name);
  }
}
