import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { actionOf, callerOf } from '../support/calls.ts';
import { useFleet } from '../support/fleet.ts';
import { configMap, on, secret } from '../support/manifests.ts';
import { fleetService, useServices } from '../support/services.ts';
import { eventually, folderWith, shared, unique } from '../support/shared.ts';

// With no schedule, every request is one that a test has caused.

const folder = folderWith({ starts: '' });
const [helm, starts] = ['helm', 'starts'].map((name) => join(folder, name));
writeFileSync(helm, `#!/bin/sh\necho >> '${starts}'\nexec '${shared.helm}' "$@"\n`, {
  mode: 0o755,
});

const fleet = useFleet({ scheduled: false, tickSeconds: 60, helm });
const _services = useServices(fleet);

const idle = () =>
  eventually(() =>
    expect(Object.values(fleet.installation.functions).some(({ busy }) => busy)).toBe(false),
  );

async function requestsIn(work) {
  await idle();
  const from = fleet.taps.one.requests.length;
  await work();
  await idle();
  return fleet.taps.one.requests.slice(from);
}

function checkDrift() {
  const body = JSON.stringify({ spaces: ['default/one'], scheduledAt: Date.now(), drift: true });
  return fleet.installation.functions.probe.invoke({ Records: [{ messageId: '1', body }] });
}

it('writes once for one changed object, and checks drift with one list for each kind', async () => {
  const name = unique('count');
  const others = Array.from({ length: 20 }, (_, index) =>
    (index % 2 ? configMap : secret)(`${name}-${index}`, { key: 'value' }),
  );
  await fleet.rollOut(name, [...others, configMap(name, { v: '1' })]);

  const change = await requestsIn(() =>
    fleet.rollOut(name, [...others, configMap(name, { v: '2' })]),
  );
  const check = await requestsIn(checkDrift);

  expect(change.filter(({ method }) => method !== 'GET')).toMatchObject([
    { url: expect.stringContaining(`/configmaps/${name}?`) },
  ]);
  expect(check.map(({ method, url }) => `${method} ${url.replace(/\?.*/, '')}`).sort()).toEqual([
    'GET /api/v1/namespaces/default/configmaps',
    'GET /api/v1/namespaces/default/secrets',
    'GET /api/v1/namespaces/kube-system',
    'GET /version',
  ]);
});

it('starts no Helm for a release that is unchanged', async () => {
  const name = unique('still');
  const list = (serviceSpec) => fleetService(name, [{ name, template: 'echo' }], serviceSpec);
  await fleet.settle(list());
  const started = readFileSync(starts).length;

  const requests = await requestsIn(async () => {
    await checkDrift();
    await fleet.settle(list({ priority: 200 }));
  });

  expect([started > 0, readFileSync(starts).length]).toEqual([true, started]);
  expect(requests.length).toBeGreaterThan(0);
});

it('takes a space through fifty new sources with under three table calls each, and one message', async () => {
  const names = Array.from({ length: 50 }, () => unique('burst'));
  await fleet.api('PUT', '/freeze', {});
  await Promise.all(names.map((name) => fleet.put(name, [configMap(name)], on('one'))));
  for (const name of names) await fleet.shows(name, { Message: expect.stringMatching('frozen') });
  await idle();
  const calls = [];
  using _watch = fleet.intercept((service, request) => {
    calls.push({ service, caller: callerOf(request), action: actionOf(request), ...request });
  });

  await fleet.api('DELETE', '/freeze');
  for (const name of names) await fleet.shows(name, { Ready: 'True' });

  const table = calls.filter(({ service, caller }) => service === 'dynamodb' && caller === 'apply');
  const wakes = calls.filter(
    ({ action, body }) => action === 'SendMessageBatch' && body.includes('default/one'),
  );
  expect(
    table.filter(({ action, body }) => action === 'PutItem' && body.includes('bindings#')),
  ).toHaveLength(100);
  expect(table.length).toBeLessThanOrEqual(150);
  expect(wakes).toHaveLength(1);
});
