import { within } from "./errors.js";
import type { Filter } from "./filter.js";
import { timingOf } from "./manifest.js";
import type { Clip } from "./samples.js";
import type { Cutter, Event, StreamOptions } from "./stream.js";

interface Peak {
  decision: number;
  score: number;
}

/** A run of candidates becomes one peak, at the mean of their decision numbers weighted by their odds. */
class Peaks {
  #last: Peak = { decision: 0, score: -Infinity };
  #run?: { weight: number; moment: number; best: number };

  constructor(
    private readonly threshold: number,
    private readonly decisionsPerWindow: number,
  ) {}

  add(decision: number, score: number): Peak[] {
    const hold = Math.ceil(0.6 * this.decisionsPerWindow - 1e-9);
    const ended = this.#run && decision >= this.#middle() + hold ? this.finish() : [];
    const isEcho = decision < this.#last.decision + this.decisionsPerWindow && score <= this.#last.score;
    if (score >= this.threshold && !isEcho) {
      const odds = Math.exp(Math.min(score - this.threshold, 30));
      const { weight, moment, best } = this.#run ?? { weight: 0, moment: 0, best: score };
      this.#run = { weight: weight + odds, moment: moment + odds * decision, best: Math.max(best, score) };
    }
    return ended;
  }

  finish(): Peak[] {
    if (!this.#run) return [];
    this.#last = { decision: this.#middle(), score: this.#run.best };
    this.#run = undefined;
    return [this.#last];
  }

  #middle(): number {
    return Math.floor(this.#run!.moment / this.#run!.weight + 0.5 + 1e-6);
  }
}

/** Positions count samples from the start of the half window of silence that leads the input. */
export class AudioCutter implements Cutter {
  readonly #filter: Filter;
  readonly #sizes: Record<"rate" | "window" | "step" | "lead" | "before" | "after" | "kept", number>;
  readonly #buffer: Float32Array;
  readonly #pending: Peak[] = [];
  #peaks!: Peaks;
  #bufferStart = 0;
  #position = 0;
  #decision = 0;
  #inputEnd = Infinity;
  #origin = 0;

  constructor(filter: Filter, options: StreamOptions) {
    const { rate, window, step } = timingOf(filter.manifest)!;
    const [before, after] = (["before", "after"] as const).map((name) =>
      options[name] === undefined ? Math.floor(window / 4) : Math.round(within(name, options[name], 0, 30) * rate),
    );
    const lead = Math.floor(window / 2 / step) * step;
    this.#filter = filter;
    this.#sizes = { rate, window, step, lead, before, after, kept: before + 2 * window + after + 2 * step };
    this.#buffer = new Float32Array(2 * this.#sizes.kept);
    this.#restart();
  }

  async feed({ samples }: Clip): Promise<Event[]> {
    const { window, step } = this.#sizes;
    const events: Event[] = [];
    while (samples.length) {
      const due = window + this.#decision * step;
      const missing = due - this.#position;
      this.#append(samples.subarray(0, missing));
      samples = samples.subarray(missing);
      if (this.#position < due) break;
      const score = await this.#filter.score(this.#copy(due - window, due));
      this.#pending.push(...this.#peaks.add(this.#decision++, score));
      events.push(...this.#completed(false));
    }
    return events;
  }

  async reset(): Promise<Event[]> {
    const { rate, window, step, lead } = this.#sizes;
    this.#inputEnd = this.#position;
    const silence = { samples: new Float32Array(window - lead + step), sampleRate: rate };
    const events = this.#inputEnd > lead ? await this.feed(silence) : [];
    this.#pending.push(...this.#peaks.finish());
    events.push(...this.#completed(true));
    this.#origin = this.#seconds(this.#inputEnd);
    this.#restart();
    return events;
  }

  #restart(): void {
    this.#peaks = new Peaks(this.#filter.threshold, this.#sizes.window / this.#sizes.step);
    this.#buffer.fill(0);
    this.#bufferStart = this.#decision = 0;
    this.#position = this.#sizes.lead;
    this.#inputEnd = Infinity;
  }

  #append(samples: Float32Array): void {
    const used = this.#position - this.#bufferStart;
    if (used + samples.length > this.#buffer.length) {
      this.#buffer.copyWithin(0, used - this.#sizes.kept, used);
      this.#bufferStart = this.#position - this.#sizes.kept;
    }
    this.#buffer.set(samples, this.#position - this.#bufferStart);
    this.#position += samples.length;
  }

  *#completed(everything: boolean): Generator<Event> {
    const { window, step, lead, before, after } = this.#sizes;
    while (this.#pending.length) {
      const first = this.#pending[0].decision * step;
      if (first + window + after > this.#position && !everything) return;
      const end = Math.min(first + window + after, this.#position, this.#inputEnd);
      const start = Math.min(Math.max(first - before, lead), end - 1);
      const { score } = this.#pending.shift()!;
      yield { start: this.#seconds(start), end: this.#seconds(end), score, sample: this.#copy(start, end) };
    }
  }

  #copy(start: number, end: number): Clip {
    return {
      samples: this.#buffer.slice(start - this.#bufferStart, end - this.#bufferStart),
      sampleRate: this.#sizes.rate,
    };
  }

  #seconds(position: number): number {
    return this.#origin + (position - this.#sizes.lead) / this.#sizes.rate;
  }
}
