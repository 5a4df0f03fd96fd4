import { EdgesiftError, explained } from "./errors.js";
import type { Manifest } from "./manifest.js";
import type { Entry } from "./outbox.js";
import type { Result } from "./result.js";

// A call gets this long, and the time that its bytes need on a slow link.
const CALL_SECONDS = 30;
const SLOWEST_BYTES_PER_SECOND = 8192;
const ADDRESS = /^(https?):\/\/([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?(\/[^?#]*)?$/i;
const LOOPBACK = /^(localhost|\[::1\]|127(\.\d{1,3}){3})$/i;

export interface Connection {
  /** The URL of `edgesift serve --http-port`. It must be https, unless it is on loopback. */
  server: string;
  token?: string;
  /** Allows http for a server elsewhere. */
  insecure?: boolean;
}

/** The server will never take this message, however often it is sent. */
export class RefusedError extends EdgesiftError {}

/** Classify as a POST of JSON, by the Connect protocol. */
export class Transport {
  readonly #server: string;
  readonly #manifest: Manifest;
  readonly #headers: Record<string, string> = { "Content-Type": "application/json", "Connect-Protocol-Version": "1" };
  #call?: AbortController;

  constructor({ server, token, insecure }: Connection, manifest: Manifest) {
    const [, scheme, host] = ADDRESS.exec(server) ?? [];
    if (!scheme) throw new EdgesiftError(`the server must be a URL such as https://HOST:PORT, not '${server}'`);
    if (scheme.toLowerCase() === "http" && !insecure && !LOOPBACK.test(host)) {
      throw new EdgesiftError(`${server} would get samples in the clear; use https, or set insecure`);
    }
    if (token !== undefined) {
      if (!/^[!-~]+$/.test(token))
        throw new EdgesiftError("the token must be printable ASCII, with no spaces or line ends");
      this.#headers.Authorization = `Bearer ${token}`;
    }
    this.#server = server.replace(/\/$/, "");
    this.#manifest = manifest;
  }

  /** A result for each entry, in order. */
  async classify(entries: Entry[]): Promise<Result[]> {
    const fitted = this.#manifest.input.kind === "image";
    const samples = entries.map(({ result: { eventId, key }, media }) => ({ eventId, key, media, fitted }));
    const request = { model: this.#manifest.name, distilledFrom: this.#manifest.cloud_fingerprint, samples };
    const {
      answers = [],
      version,
      stale = false,
    } = await explained(`cannot reach ${this.#server}`, () => this.#post(request));
    if (answers.length !== entries.length || samples.some(({ eventId }, at) => answers[at].eventId !== eventId)) {
      throw new EdgesiftError(`the answers from ${this.#server} do not match the samples that were sent`);
    }
    return entries.map(({ result }, at) => {
      const { prediction, error } = answers[at];
      // JSON leaves out the fields that have their default.
      const outcome = prediction
        ? { status: "answered", label: "", confidence: 0, unsure: false, ...prediction }
        : { status: "failed", error };
      return { ...result, modelVersion: version, stale, ...outcome };
    });
  }

  abort(): void {
    this.#call?.abort();
  }

  async #post(request: object): Promise<any> {
    const body = JSON.stringify(request);
    const call = (this.#call = new AbortController());
    const timer = setTimeout(() => call.abort(), 1000 * (CALL_SECONDS + body.length / SLOWEST_BYTES_PER_SECOND));
    try {
      const url = `${this.#server}/edgesift.v1.Inference/Classify`;
      const response = await fetch(url, {
        method: "POST",
        headers: this.#headers,
        body,
        redirect: "error",
        signal: call.signal,
      });
      if (response.ok) return await response.json();
      const { code, message = "" } = await response.json().catch(() => ({ code: `HTTP ${response.status}` }));
      // Overload has the same code as a message over the limit, and only the text tells them apart.
      const tooLarge =
        response.status === 413 || (code === "resource_exhausted" && message.includes("larger than max"));
      const Fault = tooLarge || code === "invalid_argument" ? RefusedError : EdgesiftError;
      throw new Fault(`the call to ${this.#server} failed with ${code}: ${message}`);
    } finally {
      clearTimeout(timer);
    }
  }
}
