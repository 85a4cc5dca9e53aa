// The inside of one function's thread: what Lambda's Node runtime does around a handler.
import { pathToFileURL } from 'node:url';
import { parentPort, workerData } from 'node:worker_threads';
import type { Invocation, Outcome, ThreadData } from './functions.ts';

const { bundle, name, timeoutMs, memoryMb } = workerData as ThreadData;
const { handler } = await import(pathToFileURL(bundle).href);

async function run({ id, event }: Invocation): Promise<Outcome> {
  const deadline = Date.now() + timeoutMs;
  const context = {
    awsRequestId: id,
    functionName: name,
    memoryLimitInMB: String(memoryMb),
    getRemainingTimeInMillis: () => deadline - Date.now(),
  };
  try {
    return { id, result: JSON.stringify((await handler(JSON.parse(event), context)) ?? null) };
  } catch (error) {
    console.error(error);
    return { id, error: String(error) };
  }
}

parentPort?.on(
  'message',
  (invocation: Invocation) =>
    void run(invocation).then((outcome) => parentPort?.postMessage(outcome)),
);
