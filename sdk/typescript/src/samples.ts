import { EdgesiftError } from "./errors.js";

// Decoders and mixers overshoot 1.0 a little; integers that were only cast to float are far above this.
const LOUDEST_FLOAT = 8;
const MOST_PIXELS = 128_000_000;

/** Mono audio, as floats from -1 to 1 or as 16-bit PCM. */
export interface Audio {
  samples: Float32Array | Int16Array;
  sampleRate: number;
}

/** An upright picture, such as an `ImageData`. By default the format is "rgba" or "rgb", as the length says. */
export interface Pixels {
  data: Uint8Array | Uint8ClampedArray;
  width: number;
  height: number;
  format?: "rgb" | "bgr" | "rgba" | "bgra";
  /** For rows with padding; `format` is then needed. */
  rowBytes?: number;
}

export type Sample = Audio | Pixels;

// A sample's checked copy: mono floats, or RGB with no padding.
export type Clip = Audio & { samples: Float32Array };
export type Picture = Pixels & { data: Uint8Array };
export type Decoded = Clip | Picture;

export function decodeAudio(sample: Sample, rate: number): Clip {
  const { samples, sampleRate } = (sample ?? {}) as Audio;
  if (!(samples instanceof Float32Array || samples instanceof Int16Array)) {
    throw new EdgesiftError("this filter takes audio, as { samples: Float32Array or Int16Array, sampleRate }");
  }
  if (sampleRate !== rate) {
    throw new EdgesiftError(`this filter takes ${rate} Hz, not ${sampleRate}; record at that rate, or resample`);
  }
  const floats = new Float32Array(samples);
  const scale = samples instanceof Int16Array ? 1 / 32768 : 1;
  for (let at = 0; at < floats.length; at++) {
    if (Math.abs((floats[at] *= scale)) <= LOUDEST_FLOAT) continue;
    if (!Number.isFinite(floats[at])) throw new EdgesiftError("the audio holds NaN or infinite values");
    throw new EdgesiftError("float audio must lie from -1 to 1; pass PCM as an Int16Array, or scale it");
  }
  return { samples: floats, sampleRate };
}

export function decodePixels(sample: Sample): Picture {
  const { data, width, height, ...layout } = (sample ?? {}) as Pixels;
  if (!(data instanceof Uint8Array || data instanceof Uint8ClampedArray)) {
    throw new EdgesiftError("this filter takes pictures, as { data: Uint8Array or Uint8ClampedArray, width, height }");
  }
  if (![width, height].every((side) => Number.isInteger(side) && side > 0) || width * height > MOST_PIXELS) {
    throw new EdgesiftError(`the picture is ${width}x${height}; it must have 1 to 128,000,000 pixels`);
  }
  const format = layout.format ?? (data.length === width * height * 3 ? "rgb" : "rgba");
  if (!/^(rgb|bgr)a?$/.test(format))
    throw new EdgesiftError(`the format must be rgb, bgr, rgba or bgra, not ${format}`);
  const channels = format.length;
  const row = layout.rowBytes || width * channels;
  // Cameras often leave out the last row's padding. Whole rows to spare mean that the format or the size is wrong.
  if (
    !Number.isInteger(row) ||
    row < width * channels ||
    Math.floor((data.length - width * channels) / row) !== height - 1
  ) {
    throw new EdgesiftError(`${data.length} bytes are not a ${width}x${height} picture in this format`);
  }

  const rgb = new Uint8Array(width * height * 3);
  for (let y = 0; y < height; y++) {
    const from = new Uint8Array(data.buffer, data.byteOffset + y * row, width * channels);
    if (format === "rgb") rgb.set(from, y * width * 3);
    else convertRow(from, channels, format[0] === "r" ? 0 : 2, rgb, y * width * 3);
  }
  return { data: rgb, width, height, format: "rgb" };
}

function convertRow(row: Uint8Array, channels: number, red: number, rgb: Uint8Array, to: number): void {
  for (let from = 0; from < row.length; from += channels, to += 3) {
    rgb[to] = row[from + red];
    rgb[to + 1] = row[from + 1];
    rgb[to + 2] = row[from + 2 - red];
    if (channels === 3 || row[from + 3] === 255) continue;
    const alpha = row[from + 3]; // as a viewer shows it: on white
    for (let at = to; at < to + 3; at++) rgb[at] = (rgb[at] * alpha + 255 * (255 - alpha) + 127) / 255;
  }
}
