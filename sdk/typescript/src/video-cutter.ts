import { within } from "./errors.js";
import type { Filter } from "./filter.js";
import type { Picture } from "./samples.js";
import type { Cutter, Event, StreamOptions } from "./stream.js";

// Change is judged on a grid of this many cells a side, each the sum of a few pixels, which evens out grain.
const CELLS = 48;
const PIXELS_PER_CELL = 4;
const SIDE = CELLS * PIXELS_PER_CELL;
const MOST_SKIPPED = 50;
const DAY = 86_400;

function cellsOf({ data, width, height }: Picture): Uint16Array {
  const sums = new Uint16Array(CELLS * CELLS * 3);
  for (let y = 0; y < SIDE; y++) {
    for (let x = 0; x < SIDE; x++) {
      const pixel = (Math.floor((y * height) / SIDE) * width + Math.floor((x * width) / SIDE)) * 3;
      const cell = (Math.floor(y / PIXELS_PER_CELL) * CELLS + Math.floor(x / PIXELS_PER_CELL)) * 3;
      for (let at = 0; at < 3; at++) sums[cell + at] += data[pixel + at];
    }
  }
  return sums;
}

export class VideoCutter implements Cutter {
  readonly #filter: Filter;
  readonly #rule: Record<"interval" | "gap" | "longest" | "minChange", number>;
  #now: number;
  #reference?: Uint16Array;
  #score = -Infinity;
  #unscored = 0;
  #lastCandidate = -Infinity;
  #open?: Event;

  constructor(filter: Filter, { frameRate = 10, gap = 0.5, longest = 10, minChange = 6 }: StreamOptions) {
    this.#filter = filter;
    this.#rule = {
      interval: 1 / within("frameRate", frameRate, 1 / DAY, 10_000),
      gap: within("gap", gap, 0, DAY),
      longest: within("longest", longest, 0, DAY),
      minChange: within("minChange", minChange, 0, 255) * PIXELS_PER_CELL ** 2,
    };
    this.#now = -this.#rule.interval;
  }

  async feed(frame: Picture, seconds?: number): Promise<Event[]> {
    const { interval, gap, longest, minChange } = this.#rule;
    const now = seconds ?? this.#now + interval;
    const events = now < this.#now ? await this.reset() : [];
    this.#now = now;
    if (this.#open && now - this.#open.start >= longest - 1e-6) events.push(...this.#complete());

    const cells = cellsOf(frame);
    const changed = this.#reference?.some((sum, at) => Math.abs(sum - cells[at]) > minChange) ?? true;
    const wasCandidate = this.#score >= this.#filter.threshold;
    if (changed || this.#unscored++ >= MOST_SKIPPED) {
      this.#score = await this.#filter.score(frame);
      this.#reference = cells;
      this.#unscored = 0;
    }

    if (this.#score >= this.#filter.threshold) {
      this.#lastCandidate = now;
      if (this.#open && this.#open.score >= this.#score) {
        this.#open.end = now;
      } else if (this.#open || changed || !wasCandidate) {
        this.#open = { start: this.#open?.start ?? now, end: now, score: this.#score, sample: frame };
      }
    } else if (now - this.#lastCandidate >= gap - 1e-6) {
      events.push(...this.#complete());
    }
    return events;
  }

  async reset(): Promise<Event[]> {
    this.#reference = undefined;
    this.#score = -Infinity;
    return this.#complete();
  }

  #complete(): Event[] {
    const event = this.#open;
    this.#open = undefined;
    return event ? [event] : [];
  }
}
