/** Samples as files that the server reads, made with nothing that a platform may lack. */
import { zlibSync } from "fflate";

import type { Clip, Picture } from "./samples.js";

export function wav({ samples, sampleRate }: Clip): Uint8Array {
  const bytes = 2 * samples.length;
  const file = new Uint8Array(44 + bytes);
  const view = new DataView(file.buffer);
  file.set(ascii("RIFF....WAVEfmt ....................data"));
  const words = {
    4: 36 + bytes,
    16: 16,
    20: 0x10001 /* PCM, mono */,
    24: sampleRate,
    28: 2 * sampleRate,
    32: 0x100002,
    40: bytes,
  };
  for (const [at, word] of Object.entries(words)) view.setUint32(Number(at), word, true);
  samples.forEach((value, at) =>
    view.setInt16(44 + 2 * at, Math.max(-32768, Math.min(32767, Math.round(value * 32768))), true),
  );
  return file;
}

export function png({ data, width, height }: Picture): Uint8Array {
  const stride = 3 * width;
  const rows = new Uint8Array((stride + 1) * height);
  for (let y = 0, from = 0, to = 0; y < height; y++) {
    rows[to++] = 3; // each byte less the mean of those to its left and above
    for (let x = 0; x < stride; x++, from++) {
      rows[to++] = data[from] - (((x < 3 ? 0 : data[from - 3]) + (y ? data[from - stride] : 0)) >> 1);
    }
  }
  const header = [...bigEndian(width), ...bigEndian(height), 8, 2, 0, 0, 0];
  const chunks = [chunk("IHDR", header), chunk("IDAT", zlibSync(rows, { level: 1 })), chunk("IEND", [])];
  return Uint8Array.from(ascii("\x89PNG\r\n\x1a\n").concat(...chunks));
}

export function base64(bytes: Uint8Array): string {
  let binary = "";
  for (let at = 0; at < bytes.length; at += 8192)
    binary += Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + 8192));
  return btoa(binary);
}

function chunk(name: string, content: ArrayLike<number>): number[] {
  const body = ascii(name).concat(Array.from(content));
  let crc = -1;
  for (const byte of body) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (0xedb88320 & -(crc & 1));
  }
  return bigEndian(content.length).concat(body, bigEndian(~crc));
}

const ascii = (text: string) => [...text].map((letter) => letter.charCodeAt(0));
const bigEndian = (word: number) => [24, 16, 8, 0].map((shift) => (word >>> shift) & 255);
