import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { describe, expect, it } from 'vitest';
import { listen, sendJson } from '../../infra/local/serve.ts';
import { loopbackCertificate } from '../../infra/local/tls.ts';
import { actionOf } from '../support/calls.ts';
import { TestFleet, useFleet } from '../support/fleet.ts';
import { configMap, deployment, MANAGED_BY, on, secret } from '../support/manifests.ts';
import { eventually, unique } from '../support/shared.ts';

const fleet = useFleet();
const live = (object) => fleet.admins.one.get(object);
const edit = (object, patch) => fleet.admins.one.patch(object, patch);
const becomes = (object, facts) =>
  eventually(async () => expect(await live(object)).toMatchObject(facts));

async function expectQuiet(name) {
  const writes = fleet.taps.one.writesTo(name).length;
  expect(await fleet.taps.one.laterChecks()).toBeGreaterThan(0);
  expect(fleet.taps.one.writesTo(name)).toHaveLength(writes);
}

describe.concurrent('drift', () => {
  it('is repaired, a deleted object is recreated, and what others added is kept', async () => {
    const name = unique('drift');
    const [map, gone, app] = [
      configMap(name, { a: '1' }),
      configMap(`${name}-gone`),
      deployment(name),
    ];
    app.metadata.labels = { team: 'shop' };
    await fleet.rollOut(name, [map, gone, app]);

    await edit(map, { data: { a: 'edited', extra: 'theirs' } });
    await fleet.admins.one.delete(gone);
    // A label moves no generation.
    await edit(app, { metadata: { labels: { team: null } } });

    await becomes(map, { data: { a: '1', extra: 'theirs' } });
    await becomes(gone, { data: gone.data });
    await becomes(app, { metadata: { labels: { team: 'shop' } } });
    await eventually(async () =>
      expect((await fleet.events(name)).join()).toContain('DriftRepaired: one: restored'),
    );
    await expectQuiet(name);
  });

  it('is not repaired on an object that lost the label', async () => {
    const name = unique('unlabel');
    await fleet.rollOut(name, [configMap(name)]);

    await edit(configMap(name), { metadata: { labels: null }, data: { key: 'theirs' } });

    await fleet.shows(name, { Ready: 'False', Message: expect.stringContaining('conflict') });
    expect((await live(configMap(name))).data).toEqual({ key: 'theirs' });
  });

  it("is repaired after a Service's port number was edited", async () => {
    const name = unique('port');
    const service = {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name },
      spec: { ports: [{ name: 'http', port: 80 }] },
    };
    await fleet.rollOut(name, [service]);

    await edit(service, { spec: { ports: [{ name: 'http', port: 81 }] } });

    await becomes(service, { spec: { ports: [{ name: 'http', port: 80 }] } });
  });

  it('is repaired after a value was swapped for a reference, and takes nothing else of theirs', async () => {
    const name = unique('sidecar');
    const withPorts = (...names) =>
      deployment(name, {
        containers: [
          {
            name: 'app',
            image: 'app:1',
            env: [{ name: 'OURS', value: '1' }],
            ports: names.map((port, n) => ({ name: port, containerPort: 80 + n })),
          },
        ],
      });
    const pod = (containers) => ({ spec: { template: { spec: { containers } } } });
    const theirs = { name: 'THEIRS', value: '2' };
    await fleet.rollOut(name, [withPorts('http')]);
    const [app] = withPorts('http').spec.template.spec.containers;
    const swapped = { name: 'OURS', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } };
    await edit(
      deployment(name),
      pod([
        { ...app, env: [swapped, theirs] },
        { name: 'sidecar', image: 'sidecar:1' },
      ]),
    );
    const repaired = pod([{ env: [{ name: 'OURS', value: '1' }, theirs] }, { name: 'sidecar' }]);
    await becomes(deployment(name), repaired);

    await fleet.put(name, [withPorts('http', 'http')]);
    await fleet.jobBecomes(name, 'one', {
      state: 'Rejected',
      message: expect.stringContaining('Duplicate value'),
    });
    await fleet.rollOut(name, [withPorts('http', 'admin')]);

    expect(await live(deployment(name))).toMatchObject(repaired);
  });

  it("covers a Secret's stringData, whose dropped keys go", async () => {
    const name = unique('string');
    await fleet.rollOut(name, [secret(name, { a: 'first', b: 'second' })]);
    await fleet.rollOut(name, [secret(name, { a: 'first' })]);

    await edit(secret(name), { data: { a: btoa('edited') } });

    await eventually(async () =>
      expect((await live(secret(name))).data).toEqual({ a: btoa('first') }),
    );
  });

  it('is not seen in the rules that a controller gives an aggregated role', async () => {
    const name = unique('aggregate');
    const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole' };
    const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
    const whole = {
      ...role,
      metadata: { name },
      rules: [],
      aggregationRule: { clusterRoleSelectors: [{ matchLabels: { [name]: 'true' } }] },
    };
    await fleet.rollOut(name, [
      whole,
      { ...role, metadata: { name: `${name}-part`, labels: { [name]: 'true' } }, rules },
    ]);

    await becomes(whole, { rules });

    await expectQuiet(name);
  });

  it('case 11: a field that client-side apply wrote can be removed after adoption', async () => {
    const name = unique('legacy');
    await fleet.kubectl('--context one apply -f -', configMap(name, { a: '1', b: '2' }));
    await edit(configMap(name), {
      metadata: { labels: { [MANAGED_BY]: name } },
      data: { controller: 'its own' },
    });
    const { uid } = (await live(configMap(name))).metadata;
    await fleet.rollOut(name, [configMap(name, { a: '1', b: '2' })]);

    await fleet.rollOut(name, [configMap(name, { a: '1' })]);

    const { data, metadata } = await live(configMap(name));
    expect([data, metadata.uid, metadata.annotations]).toEqual([
      { a: '1', controller: 'its own' },
      uid,
      undefined,
    ]);
  });

  it('case 12: injected, normalized and mutated fields cause no writes, yet an edit is corrected', async () => {
    const name = unique('inject');
    const certificate = await loopbackCertificate();
    const rewrite = [
      { op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'mirror/app:1' },
    ];
    const mutator = createServer(certificate, async (request, response) => {
      const {
        apiVersion,
        kind,
        request: { uid },
      } = await json(request);
      sendJson(response, 200, {
        apiVersion,
        kind,
        response: {
          uid,
          allowed: true,
          patchType: 'JSONPatch',
          patch: btoa(JSON.stringify(rewrite)),
        },
      });
    });
    const hook = {
      name: 'mirror.example.com',
      clientConfig: { url: `https://127.0.0.1:${await listen(mutator, fleet.cleanup)}` },
      rules: [
        {
          apiGroups: ['apps'],
          apiVersions: ['v1'],
          resources: ['deployments'],
          operations: ['CREATE', 'UPDATE'],
        },
      ],
      objectSelector: { matchLabels: { [MANAGED_BY]: name } },
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
    };
    const webhook = {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'MutatingWebhookConfiguration',
      metadata: { name },
      webhooks: [hook],
    };
    const app = deployment(name, {
      tolerations: [],
      containers: [{ name: 'app', image: 'app:1', resources: { limits: { cpu: '1000m' } } }],
    });
    app.spec.replicas = 1;
    app.spec.template.metadata.creationTimestamp = null;
    await fleet.rollOut(name, [webhook]);
    const caBundle = btoa(certificate.cert);
    await edit(webhook, {
      webhooks: [
        { ...(await live(webhook)).webhooks[0], clientConfig: { ...hook.clientConfig, caBundle } },
      ],
    });
    const probe = { ...app, metadata: { ...app.metadata, labels: { [MANAGED_BY]: name } } };
    await eventually(async () =>
      expect(
        await fleet.kubectl('--context one create --dry-run=server -o json -f -', probe),
      ).toContain('mirror/app:1'),
    );

    await fleet.rollOut(name, [webhook, app]);
    await becomes(app, { status: { availableReplicas: 1 } });
    await edit(app, { metadata: { annotations: { note: 'makes it worth a closer look' } } });
    await expectQuiet(name);
    expect(fleet.taps.one.writesTo(name)).toHaveLength(2);

    await edit(app, { spec: { replicas: 3 } });

    await becomes(app, {
      spec: { replicas: 1, template: { spec: { containers: [{ image: 'mirror/app:1' }] } } },
    });
    expect((await live(webhook)).webhooks[0].clientConfig.caBundle).toBe(caBundle);
  });
});

it('costs a converged fleet one list per kind, and no write anywhere', async () => {
  await using quiet = await new TestFleet().start({ spaces: ['two'] });
  const [first, second] = [unique('quiet'), unique('quiet')];
  await quiet.rollOut(
    first,
    [configMap(`${first}-a`), configMap(`${first}-b`), secret(first, { a: 'value' })],
    on('two'),
  );
  await quiet.rollOut(second, [configMap(second)], on('two'));
  const tap = quiet.taps.two;
  await tap.laterChecks();
  const awsWrites = [];
  using _watch = quiet.intercept((service, request) => {
    if (
      /Put|Update|DeleteItem/.test(actionOf(request)) ||
      (service === 's3' && request.method !== 'GET')
    )
      awsWrites.push(`${request.body}`);
  });
  const from = tap.requests.length;

  await tap.laterChecks();

  const counts = Map.groupBy(
    tap.requests.slice(from),
    ({ method, url }) => `${method} ${url.replace(/\?.*/, '')}`,
  );
  expect([...counts.keys()].sort()).toEqual([
    'GET /api/v1/namespaces/default/configmaps',
    'GET /api/v1/namespaces/default/secrets',
    'GET /api/v1/namespaces/kube-system',
    'GET /version',
  ]);
  expect(counts.get('GET /api/v1/namespaces/default/configmaps').length).toBeLessThan(
    2 * counts.get('GET /version').length - 1,
  );
  expect(awsWrites).toEqual([]);
});
