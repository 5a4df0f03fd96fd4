import { AudioCutter } from "./audio-cutter.js";
import type { Filter } from "./filter.js";
import { Queue } from "./queue.js";
import type { Decoded, Sample } from "./samples.js";
import { VideoCutter } from "./video-cutter.js";

/** As in `docs/streams.md`. `before` and `after` are for audio, and the rest for video. */
export interface StreamOptions {
  before?: number;
  after?: number;
  frameRate?: number;
  gap?: number;
  longest?: number;
  minChange?: number;
}

/** Times are seconds into the stream, and `sample` is the event's own copy. */
export interface Event {
  start: number;
  end: number;
  score: number;
  sample: Decoded;
}

/** One kind's rule. Each method gives the events that it completed. */
export interface Cutter {
  feed(sample: Decoded, seconds?: number): Promise<Event[]>;
  reset(): Promise<Event[]>;
}

/** Live audio or video, cut into events. Calls take effect in order, whether or not they are awaited. */
export class Stream {
  readonly #filter: Filter;
  readonly #onEvent: (event: Event) => unknown;
  readonly #cutter: Cutter;
  readonly #calls = new Queue();

  constructor(filter: Filter, onEvent: (event: Event) => unknown, options: StreamOptions) {
    this.#filter = filter;
    this.#onEvent = onEvent;
    this.#cutter = filter.sampleRate ? new AudioCutter(filter, options) : new VideoCutter(filter, options);
  }

  /** Copies a chunk of any size, or a frame. `seconds` is a frame's time, for sources with no steady rate. */
  async feed(sample: Sample, seconds?: number): Promise<void> {
    const copy = this.#filter.decode(sample);
    await this.#advance(() => this.#cutter.feed(copy, seconds));
  }

  /** Ends the input here, which completes the event that is under way. What is fed next starts afresh. */
  reset(): Promise<void> {
    return this.#advance(() => this.#cutter.reset());
  }

  #advance(step: () => Promise<Event[]>): Promise<void> {
    return this.#calls.add(async () => {
      for (const event of await step()) await this.#onEvent(event);
    });
  }
}
