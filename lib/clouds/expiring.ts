import { LRUCache } from 'lru-cache';

/** Credentials in memory, shared by all who ask at once and replaced before they expire. */
export class Expiring<T extends { expiresAt: number }> {
  readonly #marginMs: number;
  readonly #held = new LRUCache<string, Promise<T>>({ max: 1000 });

  constructor(marginMs: number) {
    this.#marginMs = marginMs;
  }

  async get(key: string, fresh: boolean, obtain: () => Promise<T>): Promise<T> {
    const held = this.#held.get(key);
    const value = held && !fresh ? await held : undefined;
    if (value && value.expiresAt - Date.now() > this.#marginMs) return value;
    const newer = this.#held.get(key);
    if (newer && newer !== held) return newer;

    const next = obtain();
    this.#held.set(key, next);
    next.catch(() => this.#held.get(key) === next && this.#held.delete(key));
    return next;
  }
}
