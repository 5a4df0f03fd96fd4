import { EdgesiftError } from "./errors.js";
import type { Result } from "./result.js";

/** Where the outbox keeps its entries. React Native's AsyncStorage is one as it stands. */
export interface Storage {
  getAllKeys(): Promise<readonly string[]>;
  getItem(key: string): Promise<string | null>;
  /** The value must be whole or absent, whenever the power fails. */
  setItem(key: string, value: string): Promise<void>;
  removeItem(key: string): Promise<void>;
}

/** A candidate as it is stored. Released entries must keep opening. */
export interface Entry {
  format: 1;
  result: Result;
  media: string;
}

/**
 * One model's candidates. A key is `edgesift.MODEL.ORDER.EVENT_ID.BYTES`, so tabs or processes that share a storage
 * never overwrite each other's. Each takes over what it finds when it opens, so an answer may come twice.
 */
export class Outbox {
  readonly #sizes = new Map<string, number>();
  #bytes = 0;
  #next = 0;

  private constructor(
    private readonly storage: Storage,
    private readonly prefix: string,
    private readonly maxBytes: number,
  ) {}

  static async open(storage: Storage, model: string, maxBytes: number): Promise<Outbox> {
    const name = model.replace(/[^a-z0-9-]/g, (letter) => `_${letter.charCodeAt(0).toString(16).padStart(4, "0")}`);
    const outbox = new Outbox(storage, `edgesift.${name}.`, maxBytes);
    for (const key of [...(await storage.getAllKeys())].sort()) {
      const found = key.startsWith(outbox.prefix) && /^(\d+)\.\w+\.(\d+)$/.exec(key.slice(outbox.prefix.length));
      if (!found) continue;
      outbox.#next = Number(found[1]) + 1;
      outbox.#sizes.set(key, Number(found[2]));
      outbox.#bytes += Number(found[2]);
    }
    return outbox;
  }

  get size(): number {
    return this.#sizes.size;
  }

  async add(entry: Entry): Promise<void> {
    const text = JSON.stringify(entry);
    if (this.#bytes + text.length > this.maxBytes) throw new EdgesiftError("the outbox is full");
    const key = `${this.prefix}${String(this.#next++).padStart(15, "0")}.${entry.result.eventId}.${text.length}`;
    this.#bytes += text.length;
    try {
      await this.storage.setItem(key, text);
    } catch (error) {
      this.#bytes -= text.length;
      throw error;
    }
    this.#sizes.set(key, text.length);
  }

  /** By key: at least one, unless it is empty or another tab has dealt with them. A damaged entry is null. */
  async oldest(count: number, maxBytes: number): Promise<Map<string, Entry | null>> {
    const entries = new Map<string, Entry | null>();
    let bytes = 0;
    for (const [key, size] of this.#sizes) {
      if (entries.size && (entries.size === count || bytes + size > maxBytes)) break;
      bytes += size;
      const text = await this.storage.getItem(key);
      if (text === null) await this.remove(key);
      else entries.set(key, parsed(text));
    }
    return entries;
  }

  async remove(key: string): Promise<void> {
    await this.storage.removeItem(key).catch(() => {}); // one that stays is answered again after a restart
    this.#bytes -= this.#sizes.get(key) ?? 0;
    this.#sizes.delete(key);
  }
}

function parsed(text: string): Entry | null {
  try {
    const entry = JSON.parse(text);
    return entry.format === 1 && entry.result.eventId && entry.media ? entry : null;
  } catch {
    return null;
  }
}
