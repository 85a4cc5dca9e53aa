import { request } from 'node:https';
import { PutItemCommand } from '@aws-sdk/client-dynamodb';
import { PublishCommand, SNSClient } from '@aws-sdk/client-sns';
import { SendMessageCommand } from '@aws-sdk/client-sqs';
import { afterEach, expect, it, onTestFinished, vi } from 'vitest';
import { startAws } from '../../infra/local/aws/endpoint.ts';
import { localClientConfig, provision } from '../../infra/local/aws/provision.ts';
import { LocalFunction } from '../../infra/local/functions.ts';
import { startGateway } from '../../infra/local/gateway.ts';
import { createTopic } from '../../infra/local/topic.ts';
import { folderWith, iam } from '../support/shared.ts';
import { clientsOf, TESTER } from '../support/store.ts';

// The stand-ins refuse what AWS refuses, or the other tests would pass on what cannot work there.

const MB = 1024 * 1024;
const HANDLER = `export async function handler({ rawPath }) {
  if (rawPath === '/hang') await new Promise(() => {});
  return { body: 'a'.repeat(Number(rawPath.slice(1))) };
}`;

function startFunction() {
  const bundles = folderWith({ 'api/index.mjs': HANDLER });
  const api = new LocalFunction({ name: 'api', bundles, logDir: bundles, env: {} });
  onTestFinished(() => api.stop());
  return api;
}

function statusOf({ endpoint, ca }, path, headers, body) {
  return new Promise((resolve, reject) => {
    request(endpoint + path, { method: 'POST', ca, headers }, (reply) =>
      resolve(reply.resume().statusCode),
    )
      .on('error', reject)
      .end(body);
  });
}

afterEach(() => vi.useRealTimers());

it.each([
  ['a reply of 5 MB', `/${5 * MB}`, {}, '', 200],
  ['a reply of 6 MB', `/${6 * MB}`, {}, '', 500],
  ['a body that is 6 MB in base64', '/1', {}, 'a'.repeat(4.5 * MB), 413],
  ['headers of over 10 KB', '/1', { long: 'a'.repeat(10_240) }, '', 431],
])('the gateway answers %s', async (_, path, headers, body, status) => {
  await using cleanup = new AsyncDisposableStack();

  expect(await statusOf(await startGateway(startFunction(), cleanup), path, headers, body)).toBe(
    status,
  );
});

it('the gateway gives up after 30 seconds', async () => {
  await using cleanup = new AsyncDisposableStack();
  const invoke = () => new Promise(() => vi.advanceTimersByTime(30_000));
  const gateway = await startGateway({ invoke }, cleanup);
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });

  expect(await statusOf(gateway, '/')).toBe(503);
});

it('a function is stopped at its timeout, and takes no event of over 6 MB', async () => {
  const api = startFunction();
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });

  const hanging = api.invoke({ rawPath: '/hang' });
  vi.advanceTimersByTime(29_000);

  await expect(hanging).rejects.toThrow('timed out');
  await expect(api.invoke({ rawPath: 'a'.repeat(6 * MB) })).rejects.toThrow("over Lambda's limit");
});

it('items and messages are refused past their sizes', async () => {
  await using cleanup = new AsyncDisposableStack();
  const aws = await startAws(iam, cleanup);
  const config = localClientConfig(aws.endpoint, iam.issue(TESTER));
  const { tableName, queueUrls, sqs } = await provision(aws.endpoint, config.credentials, cleanup);
  const { topicArn } = await createTopic(config, sqs, cleanup);
  const [{ dynamodb }, sns] = [
    clientsOf(aws, cleanup),
    cleanup.adopt(new SNSClient(config), (client) => client.destroy()),
  ];
  const item = (S) => ({ pk: { S: 'a' }, sk: { S: 'a' }, value: { S } });

  for (const [kilobytes, send] of [
    [400, (text) => dynamodb.send(new PutItemCommand({ TableName: tableName, Item: item(text) }))],
    [
      1024,
      (text) => sqs.send(new SendMessageCommand({ QueueUrl: queueUrls.plan, MessageBody: text })),
    ],
    [256, (text) => sns.send(new PublishCommand({ TopicArn: topicArn, Message: text }))],
  ]) {
    await send('a'.repeat((kilobytes - 1) * 1024));
    await expect(send('a'.repeat((kilobytes + 1) * 1024))).rejects.toThrow();
  }
});
