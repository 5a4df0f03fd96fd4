/** What every platform shares. `edgesift/node` and `edgesift/web` add a runtime and a place for the outbox. */
export { Cascade, type CascadeOptions } from "./cascade.js";
export { EdgesiftError } from "./errors.js";
export { Filter, type Decision, type Platform } from "./filter.js";
export type { Manifest, Payload } from "./manifest.js";
export type { Storage } from "./outbox.js";
export type { Result } from "./result.js";
export type { Audio, Pixels, Sample } from "./samples.js";
export { Stream, type Event, type StreamOptions } from "./stream.js";
