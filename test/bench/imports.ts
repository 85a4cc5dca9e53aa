import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { BUILD_OPTIONS, bundlePath } from '../../infra/bundle.ts';
import { median, printTable } from './figures.ts';
import { Rig } from './rig.ts';

const FLOOR = `
import middy from '@middy/core';
import * as z from 'zod';
import { DynamoDBClient, GetItemCommand } from '@aws-sdk/client-dynamodb';
const [client, schema] = [new DynamoDBClient({}), z.object({ name: z.string() })];
export const handler = middy((event) => client.send(new GetItemCommand(schema.parse(event))));
`;

export async function imports() {
  await using rig = new Rig();
  await rig.start({ scheduled: false });
  const outfile = join(rig.dir, 'floor.mjs');
  buildSync({
    ...BUILD_OPTIONS,
    stdin: { contents: FLOOR, resolveDir: import.meta.dirname },
    outfile,
  });
  const time = (path) => {
    const script = `const started = performance.now(); await import(${JSON.stringify(path)}); console.log(performance.now() - started);`;
    return Number(
      execFileSync(process.execPath, ['--input-type=module', '--eval', script], {
        env: rig.functions.api.env,
      }),
    );
  };
  await rig.idle();
  const pairs = Array.from({ length: 11 }, () => [
    time(bundlePath(join(rig.dir, 'functions'), 'api')),
    time(outfile),
  ]);
  const [api, floor] = [0, 1].map((side) => median(pairs.map((pair) => pair[side])));
  printTable('Importing a bundle in a new process', [
    { 'api, ms': api, 'middy, zod and DynamoDB, ms': floor, Ratio: api / floor },
  ]);
}
