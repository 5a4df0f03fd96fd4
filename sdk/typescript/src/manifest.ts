import { strFromU8 } from "fflate";

import { EdgesiftError } from "./errors.js";

const FORMAT = 1;

/** How the build chose to send media. A null quality means lossless. */
export interface Payload {
  format: string;
  quality: number | null;
}

/** The fields of an export's `manifest.json` that clients use. */
export interface Manifest {
  name: string;
  id: string;
  targets: string[];
  threshold: number;
  score_step: number;
  tolerance_steps: number;
  cloud_fingerprint: string;
  certificate: { certified: boolean; recall: number };
  covered: boolean;
  input: { kind: "audio"; sample_rate: number; window_samples: number } | { kind: "image"; payload: Payload };
  features: { hop_samples: number; frames_per_decision: number };
  vectors: { shape: number[]; offset: number; size: number; score: number }[];
}

export function parseManifest(bytes: Uint8Array): Manifest {
  let fields;
  try {
    fields = JSON.parse(strFromU8(bytes));
  } catch (cause) {
    throw new EdgesiftError("the export is damaged: manifest.json is not JSON", { cause });
  }
  if (fields.half !== "mobile") {
    throw new EdgesiftError("this is not a mobile export; make one with `edgesift export BUNDLE --for mobile`");
  }
  if (fields.format > FORMAT)
    throw new EdgesiftError("the export has a newer format than this package reads; upgrade it");
  if (!["audio", "image"].includes(fields.input.kind)) {
    throw new EdgesiftError(`this package takes audio and pictures, and the export takes ${fields.input.kind}`);
  }
  if (!Number.isFinite(fields.threshold)) throw new EdgesiftError("the export is damaged: it has no threshold");
  return fields;
}

/** An audio filter's rate, and its window and the distance between decisions in samples. */
export function timingOf({ input, features }: Manifest): { rate: number; window: number; step: number } | undefined {
  if (input.kind !== "audio") return undefined;
  const timing = {
    rate: input.sample_rate,
    window: input.window_samples,
    step: features.hop_samples * features.frames_per_decision,
  };
  if (Object.values(timing).every((each) => each >= 1)) return timing;
  throw new EdgesiftError("the export is damaged: manifest.json has a rate or a length of 0");
}
