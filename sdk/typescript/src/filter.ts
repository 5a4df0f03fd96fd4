import type { InferenceSession, InferenceSessionFactory, Tensor, TensorConstructor } from "onnxruntime-common";

import { png, wav } from "./encoding.js";
import { EdgesiftError, explained } from "./errors.js";
import { type Manifest, parseManifest, type Payload, timingOf } from "./manifest.js";
import { Queue } from "./queue.js";
import { type Decoded, decodeAudio, decodePixels, type Picture, type Sample } from "./samples.js";
import { type Event, Stream, type StreamOptions } from "./stream.js";

const LONGEST_SENT_SECONDS = 120;

export interface Decision {
  score: number;
  forward: boolean;
}

export interface Platform {
  /** The module onnxruntime-node, onnxruntime-web or onnxruntime-react-native. */
  runtime: { InferenceSession: InferenceSessionFactory; Tensor: TensorConstructor };
  /** Your word that the runtime has no telemetry, or that the process has ORT_DISABLE_TELEMETRY=1. */
  telemetryOff: boolean;
  /** Gives the content of one of the export's files. */
  read(name: string): Promise<Uint8Array>;
  /** Turns RGB into a file in the payload's form, or a lossless one. By default, PNG. */
  encodePicture?(picture: Picture, payload: Payload): Promise<Uint8Array>;
}

/** Is this sample worth a cloud call? A sample is copied before a method returns, and calls may overlap. */
export class Filter {
  readonly manifest: Manifest;
  readonly #platform: Platform;
  readonly #timing: ReturnType<typeof timingOf>;
  readonly #sessions = new Map<"score" | "fitted", InferenceSession>();
  readonly #runs = new Queue();

  private constructor(platform: Platform, manifest: Manifest) {
    this.#platform = platform;
    this.manifest = manifest;
    this.#timing = timingOf(manifest);
  }

  /** Loads what `edgesift export --for mobile` wrote, and checks its conformance vectors. */
  static load(platform: Platform): Promise<Filter> {
    return explained("cannot load the export", async () => {
      if (!platform.telemetryOff) {
        throw new EdgesiftError(
          "ONNX Runtime would send telemetry; set ORT_DISABLE_TELEMETRY=1 in native code, then pass telemetryOff: true",
        );
      }
      const filter = new Filter(platform, parseManifest(await platform.read("manifest.json")));
      // Without VNNI, x86's fast 8-bit kernels overflow. Other processors ignore this.
      const options = { intraOpNumThreads: 1, extra: { session: { x64quantprecision: "1" } } };
      const open = async (name: string) => platform.runtime.InferenceSession.create(await platform.read(name), options);
      try {
        filter.#sessions.set("score", await open("filter.onnx"));
        if (!filter.#timing) filter.#sessions.set("fitted", await open("fit.onnx"));
        await filter.#checkVectors(await platform.read("vectors.bin"));
      } catch (error) {
        await filter.close();
        throw error;
      }
      return filter;
    });
  }

  get threshold(): number {
    return this.manifest.threshold;
  }

  /** Undefined for a filter of pictures. */
  get sampleRate(): number | undefined {
    return this.#timing?.rate;
  }

  /** The recall is certified, on these very files. */
  get certified(): boolean {
    return this.manifest.certificate.certified && this.manifest.covered;
  }

  /** A clip longer than the filter's window gets the score of its best window. */
  async decide(sample: Sample): Promise<Decision> {
    const score = await this.score(this.decode(sample));
    return { score, forward: score >= this.threshold };
  }

  stream(onEvent: (event: Event) => unknown, options: StreamOptions = {}): Stream {
    return new Stream(this, onEvent, options);
  }

  close(): Promise<void> {
    return this.#runs.add(async () => {
      for (const session of this.#sessions.values()) await session.release();
      this.#sessions.clear();
    });
  }

  /** @internal */
  decode(sample: Sample): Decoded {
    return this.#timing ? decodeAudio(sample, this.#timing.rate) : decodePixels(sample);
  }

  /** @internal */
  async score(sample: Decoded): Promise<number> {
    const { Tensor } = this.#platform.runtime;
    if (!("samples" in sample)) return Number((await this.#runOnPicture("score", sample)).data[0]);
    if (!sample.samples.length) throw new EdgesiftError("the clip is empty");
    const { window, step } = this.#timing!;
    let best = -Infinity;
    for (let start = 0; start === 0 || start - step + window < sample.samples.length; start += step) {
      const values = new Float32Array(window);
      values.set(sample.samples.subarray(start, start + window));
      best = Math.max(
        best,
        Number((await this.#run("score", { audio: new Tensor("float32", values, [1, window]) })).data[0]),
      );
    }
    return best;
  }

  /** @internal The `media` to send: WAV, or a picture that is `fitted` to the cloud model. */
  async encode(sample: Decoded): Promise<Uint8Array> {
    if ("samples" in sample) {
      if (sample.samples.length <= LONGEST_SENT_SECONDS * sample.sampleRate) return wav(sample);
      throw new EdgesiftError(`the server takes clips of ${LONGEST_SENT_SECONDS} s at most`);
    }
    const { data, dims } = await this.#runOnPicture("fitted", sample);
    const picture = { data: data as Uint8Array, width: dims[2], height: dims[1] };
    return (
      this.#platform.encodePicture?.(picture, (this.manifest.input as { payload: Payload }).payload) ?? png(picture)
    );
  }

  #runOnPicture(output: "score" | "fitted", { data, width, height }: Picture): Promise<Tensor> {
    return this.#run(output, { pixels: new this.#platform.runtime.Tensor("uint8", data, [1, height, width, 3]) });
  }

  #run(output: "score" | "fitted", inputs: InferenceSession.FeedsType): Promise<Tensor> {
    return this.#runs.add(async () => {
      const session = this.#sessions.get(output);
      if (!session) throw new EdgesiftError("the filter is closed");
      return (await explained("ONNX Runtime failed", () => session.run(inputs, [output])))[output];
    });
  }

  async #checkVectors(patterns: Uint8Array): Promise<void> {
    for (const { shape, offset, size, score } of this.manifest.vectors) {
      if (!(size > 0 && offset + size <= patterns.length)) {
        throw new EdgesiftError("the export is damaged: vectors.bin does not match the manifest");
      }
      const data = new Uint8Array(shape.reduce((bytes, side) => bytes * side, this.#timing ? 2 : 1));
      for (let at = 0; at < data.length; at += size) {
        data.set(patterns.subarray(offset, offset + Math.min(size, data.length - at)), at);
      }
      const sample = this.#timing
        ? { samples: new Int16Array(data.buffer), sampleRate: this.#timing.rate }
        : { data, width: shape[2], height: shape[1] };
      const steps = Math.round(Math.abs((await this.decide(sample)).score - score) / this.manifest.score_step);
      if (!(steps <= this.manifest.tolerance_steps)) {
        throw new EdgesiftError(
          `a conformance vector is ${steps} steps off, so the certificate does not hold: ` +
            "the files come from different exports, or this runtime computes otherwise",
        );
      }
    }
  }
}
