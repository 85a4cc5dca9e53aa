// Takes time, randomness and the network away from Node, so that a seed decides all that happens.
// It changes the whole process, and has to be loaded before any of Spaceport.
import crypto from 'node:crypto';
import { EventEmitter } from 'node:events';
import https from 'node:https';
import { syncBuiltinESMExports } from 'node:module';
import { setImmediate as realImmediate } from 'node:timers';
import timers from 'node:timers/promises';
import zlib from 'node:zlib';
import { DynamoDBDocumentClient } from '@aws-sdk/lib-dynamodb';
import FakeTimers from '@sinonjs/fake-timers';

const START = Date.UTC(2027, 0, 1);
const clock = FakeTimers.install({
  now: START,
  toFake: ['Date', 'setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'],
});
let world;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, Math.max(0, ms)));
export const never = () => new Promise(() => {});

timers.setTimeout = sleep;
crypto.randomUUID = () => world.chance.uuid();
for (const name of ['gzip', 'gunzip'])
  zlib[name] = (input, done) => done(null, zlib[`${name}Sync`](input));
DynamoDBDocumentClient.from = (client) => client;
AbortSignal.timeout = (ms) => ({ ms });

https.request = (url, { method = 'GET', headers, signal }) => {
  const outgoing = new EventEmitter();
  outgoing.end = async (body) => {
    const token = headers.authorization.replace('Bearer ', '');
    const request = { url, method, token, body: body && JSON.parse(body), timeoutMs: signal.ms };
    const reply = await world.dial(request);
    if (!reply) return outgoing.emit('error', Object.assign(new Error(), { code: 'ABORT_ERR' }));
    const chunks = [Buffer.from(JSON.stringify(reply.body))];
    outgoing.emit('response', Object.assign(chunks, { statusCode: reply.code, headers: {} }));
  };
  return outgoing;
};
syncBuiltinESMExports();

/** Runs `story` to its end, with the clock jumping to the next timer whenever nothing else can run. */
export async function inVirtualTime(setting, story) {
  clock.reset();
  world = setting;
  let over = false;
  const told = story().finally(() => {
    over = true;
  });
  told.catch(() => {});
  // No timer may fire after the end, or what it starts would run on into the next story.
  for (await new Promise(realImmediate); !over; await new Promise(realImmediate)) clock.next();
  return told;
}
