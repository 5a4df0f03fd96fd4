import { base64 } from "./encoding.js";
import { describe, EdgesiftError, explained } from "./errors.js";
import type { Filter } from "./filter.js";
import { Outbox, type Storage } from "./outbox.js";
import type { Result } from "./result.js";
import type { Decoded, Sample } from "./samples.js";
import { Sender } from "./sender.js";
import type { Stream, StreamOptions } from "./stream.js";
import { type Connection, Transport } from "./transport.js";

const KEY_CHARACTERS = 4096;

export interface CascadeOptions extends Connection {
  /** Where candidates wait to be sent. */
  outbox: Storage;
  /** Gets every answer that no `classify` call is waiting for. If it returns a promise, sending waits for that. */
  onResult(result: Result): unknown;
  maxOutboxBytes?: number;
}

/**
 * The filter and the cloud model together. A candidate leaves the outbox only after the app has its answer, and every
 * retry has the same event id. A bad sample is an `EdgesiftError`; trouble with the network or the storage is not.
 */
export class Cascade {
  private constructor(
    readonly filter: Filter,
    private readonly sender: Sender,
  ) {}

  static async open(filter: Filter, options: CascadeOptions): Promise<Cascade> {
    const { outbox: storage, onResult, maxOutboxBytes = 256 << 20 } = options;
    if (!storage?.setItem || !onResult)
      throw new EdgesiftError("a cascade needs a storage as its outbox, and onResult");
    const transport = new Transport(options, filter.manifest);
    const outbox = await explained("cannot use the outbox", () =>
      Outbox.open(storage, filter.manifest.name, maxOutboxBytes),
    );
    return new Cascade(filter, new Sender(outbox, transport, onResult));
  }

  get waiting(): number {
    return this.sender.outbox.size;
  }

  /** Why the last attempt to send failed. */
  get lastError(): string | undefined {
    return this.sender.lastError;
  }

  /** A candidate is stored when this resolves. It never waits for the network. */
  submit(sample: Sample, { key = "" } = {}): Promise<Result> {
    return this.#decide(sample, key);
  }

  /** The same, but it waits for the answer, and gives "queued" if that is late. */
  classify(sample: Sample, { key = "", timeoutMs = 5000 } = {}): Promise<Result> {
    return this.#decide(sample, key, timeoutMs);
  }

  /** A stream whose events are submitted. One that cannot be kept reaches `onResult` at once, as failed. */
  stream({ key = "", ...options }: StreamOptions & { key?: string } = {}): Stream {
    this.#check(key);
    return this.filter.stream(async ({ sample, ...event }) => {
      const result = await this.#forward(sample, { key, ...event });
      if (result.status === "failed") await this.sender.callBack(result);
    }, options);
  }

  /** Waits for the outbox to empty, and says whether it did. */
  async flush(timeoutMs: number): Promise<boolean> {
    await this.sender.waitFor(() => !this.waiting, timeoutMs);
    return !this.waiting;
  }

  /** What waits stays in the outbox. Do not await it inside `onResult`. */
  close(): Promise<void> {
    return this.sender.close();
  }

  async #decide(sample: Sample, key: string, timeoutMs?: number): Promise<Result> {
    this.#check(key);
    const copy = this.filter.decode(sample);
    const score = await this.filter.score(copy);
    return score >= this.filter.threshold
      ? this.#forward(copy, { key, score }, timeoutMs)
      : { status: "filtered", key, score };
  }

  async #forward(sample: Decoded, known: Omit<Result, "status">, timeoutMs?: number): Promise<Result> {
    const eventId = Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) =>
      byte.toString(16).padStart(2, "0"),
    ).join("");
    const result: Result = { status: "queued", eventId, ...known };
    try {
      return await this.sender.send({ format: 1, result, media: base64(await this.filter.encode(sample)) }, timeoutMs);
    } catch (error) {
      return { ...result, status: "failed", error: describe(error) };
    }
  }

  #check(key: string): void {
    if (this.sender.closed) throw new EdgesiftError("the cascade is closed");
    if (typeof key !== "string" || [...key].length > KEY_CHARACTERS || /\p{Surrogate}/u.test(key)) {
      throw new EdgesiftError(`a key must be a string of valid Unicode, of ${KEY_CHARACTERS} characters at most`);
    }
  }
}
