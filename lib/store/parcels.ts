import { hash, randomBytes, randomUUID } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { encrypt } from '../reconcile/cipher.ts';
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

  /** A large value waits in S3, under a key that only the reply holds. */
  async pack<T>(value: T): Promise<Parcel<T>> {
    const text = JSON.stringify(value);
    if (text.length <= INLINE_BYTES) return { value };
    const [key, path] = [randomBytes(32), `${folders.parcels}/${randomUUID()}`];
    await this.#bucket.put(path, encrypt(key, gzipSync(text)));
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
