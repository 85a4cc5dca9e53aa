import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { useFleet } from '../support/fleet.ts';
import { eventually, root } from '../support/shared.ts';

const fleet = useFleet({
  faults: true,
  tickSeconds: 60,
  federation: { subscription: { groups: ['default'], namespaces: ['*'] } },
});
const sample = (name) => JSON.parse(readFileSync(join(root, 'events', `${name}.json`), 'utf8'));
const invoke = (name, event = sample(name)) => fleet.installation.functions[name].invoke(event);

it.each(['plan', 'apply', 'probe', 'resolve'])(
  '%s takes its sample, and fails only the bad message of a batch',
  async (name) => {
    const [good] = sample(name).Records;

    const result = await invoke(name, {
      Records: [{ ...good, messageId: 'bad', body: 'garbage' }, good],
    });

    expect(result).toEqual({ batchItemFailures: [{ itemIdentifier: 'bad' }] });
  },
);

it('federate reads its sample, and dead-letters it, since another key sealed it', async () => {
  expect(await invoke('federate')).toEqual({ batchItemFailures: [] });
  await eventually(() => expect(fleet.logs()).toMatch('not sealed for platform/unleash/flags'));
});

it('api takes its sample', async () => {
  const event = sample('api');
  event.headers.authorization = `Bearer ${await fleet.installation.access.token()}`;

  const { statusCode, body } = await invoke('api', event);

  expect([statusCode, JSON.parse(atob(body)).items[0].metadata.name]).toEqual([200, 'one']);
});

it('schedule takes its sample, and queues a probe', async () => {
  const sent = [];
  using _watch = fleet.intercept((_service, { body }) => void sent.push(`${body}`));

  await invoke('schedule');

  expect(sent).toContainEqual(
    expect.stringMatching(`default/one.*${Date.parse(sample('schedule').time)}`),
  );
});

it('inspect takes its sample', async () => {
  expect((await invoke('inspect')).value.clusters.map(({ name }) => name)).toEqual([
    'one',
    'three',
    'two',
  ]);
});
