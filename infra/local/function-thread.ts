// The inside of one function's thread or process: what Lambda's Node runtime does around a handler.
import { flushCompileCache } from 'node:module';
import { pathToFileURL } from 'node:url';
import { parentPort, workerData } from 'node:worker_threads';
import type { Invocation, Outcome, ThreadData } from './functions.ts';

const { bundle, name, timeoutMs, memoryMb } = (workerData ??
  JSON.parse(process.argv[2] ?? '')) as ThreadData;
// Otherwise the cache is written only when this thread ends, too late for those started meanwhile.
const loaded = import(pathToFileURL(bundle).href).finally(flushCompileCache);

async function run({ id, event }: Invocation): Promise<Outcome> {
  const deadline = Date.now() + timeoutMs;
  const context = {
    awsRequestId: id,
    functionName: name,
    memoryLimitInMB: String(memoryMb),
    getRemainingTimeInMillis: () => deadline - Date.now(),
  };
  try {
    const { handler } = await loaded;
    return { id, result: JSON.stringify((await handler(JSON.parse(event), context)) ?? null) };
  } catch (error) {
    console.error(error);
    return { id, error: String(error) };
  }
}

const answer = (outcome: Outcome): unknown =>
  parentPort ? parentPort.postMessage(outcome) : process.send?.(outcome);
const receive = (invocation: Invocation): void => void run(invocation).then(answer);
if (parentPort) parentPort.on('message', receive);
else process.on('message', receive).on('disconnect', () => process.exit());
