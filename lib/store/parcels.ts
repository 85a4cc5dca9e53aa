import { createCipheriv, hash, randomBytes, randomUUID } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import type { Parcel } from '../reconcile/remote.ts';
import { Superseded } from '../reconcile/state.ts';
import { type Bucket, folders } from './bucket.ts';

const INLINE_BYTES = 512 * 1024;

/** What is handed to connected clusters. */
export class Parcels {
  readonly #bucket: Bucket;

  constructor(bucket: Bucket) {
    this.#bucket = bucket;
  }

  /** A large value waits in S3, under a key that only the reply holds. The layout is IV, tag, ciphertext. */
  async pack<T>(value: T): Promise<Parcel<T>> {
    const text = JSON.stringify(value);
    if (text.length <= INLINE_BYTES) return { value };
    const [key, iv, path] = [
      randomBytes(32),
      randomBytes(12),
      `${folders.parcels}/${randomUUID()}`,
    ];
    const cipher = createCipheriv('aes-256-gcm', key, iv);
    const body = Buffer.concat([cipher.update(gzipSync(text)), cipher.final()]);
    await this.#bucket.put(path, Buffer.concat([iv, cipher.getAuthTag(), body]));
    return { url: await this.#bucket.link(path), key: key.toString('base64') };
  }

  /** Kept for good: a Pod that names this version may restart long after the installation has moved on. */
  async keepProgram(program: string): Promise<string> {
    const digest = hash('sha256', program);
    await this.#bucket.put(`${folders.programs}/${digest}`, Buffer.from(program));

    return digest;
  }

  async program(digest: string): Promise<string | undefined> {
    try {
      return (await this.#bucket.get(`${folders.programs}/${digest}`)).toString();
    } catch (error) {
      if (error instanceof Superseded) return undefined;
      throw error;
    }
  }
}
