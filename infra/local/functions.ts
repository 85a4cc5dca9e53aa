import { randomUUID } from 'node:crypto';
import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { bundlePath } from '../bundle.ts';
import { modulePath } from '../layout.ts';
import { type FunctionName, functions } from '../topology.ts';

export interface ThreadData {
  bundle: string;
  name: FunctionName;
  timeoutMs: number;
  memoryMb: number;
}

export interface Invocation {
  id: string;
  /** JSON. */
  event: string;
}

export type Outcome = { id: string; result: string } | { id: string; error: string };

export interface FunctionOptions {
  name: FunctionName;
  bundles: string;
  logDir: string;
  /** All of the function's environment: it inherits nothing. */
  env: Record<string, string>;
}

/**
 * One function's bundle, the same that the stack deploys, in a thread of its own. Unlike in Lambda,
 * its invocations share that thread.
 */
export class LocalFunction {
  readonly #options: FunctionOptions;
  readonly #log: string;
  readonly #pending = new Map<string, PromiseWithResolvers<string>>();
  #thread: Worker | undefined;
  #stopped = false;

  constructor(options: FunctionOptions) {
    this.#options = options;
    this.#log = join(options.logDir, `${options.name}.log`);
    writeFileSync(this.#log, '');
    this.#thread = this.#start();
  }

  async invoke<Result>(event: unknown): Promise<Result> {
    if (this.#stopped) throw new Error(`the ${this.#options.name} function has been stopped`);
    this.#thread ??= this.#start();
    const id = randomUUID();
    const outcome = Promise.withResolvers<string>();
    this.#pending.set(id, outcome);
    this.#thread.postMessage({ id, event: JSON.stringify(event) } satisfies Invocation);
    return JSON.parse(await outcome.promise.finally(() => this.#pending.delete(id)));
  }

  /** As Lambda does in time: the next invocation is a cold start. */
  async recycle(): Promise<void> {
    while (this.#pending.size > 0)
      await Promise.allSettled([...this.#pending.values()].map(({ promise }) => promise));
    await this.#thread?.terminate();
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#thread?.terminate();
  }

  #start(): Worker {
    const { name, bundles, env } = this.#options;
    const { timeoutSeconds, memoryMb } = functions[name];
    const workerData: ThreadData = {
      bundle: bundlePath(bundles, name),
      name,
      timeoutMs: timeoutSeconds * 1000,
      memoryMb,
    };
    const thread = new Worker(modulePath('infra/local/function-thread'), {
      workerData,
      env,
      execArgv: [],
      stdout: true,
      stderr: true,
    });
    const log = (text: string | Buffer): void =>
      void (this.#stopped || appendFileSync(this.#log, text));
    thread.stdout.on('data', log);
    thread.stderr.on('data', log);
    thread.on('error', (error: Error) => log(`${error.stack}\n`));
    thread.on('message', (outcome: Outcome) => {
      const waiting = this.#pending.get(outcome.id);
      if ('result' in outcome) waiting?.resolve(outcome.result);
      else waiting?.reject(new Error(outcome.error));
    });
    thread.on('exit', () => {
      this.#thread = undefined;
      for (const { reject } of this.#pending.values())
        reject(new Error(`the ${name} function exited; see ${this.#log}`));
    });
    return thread;
  }
}
