import { describe, expect, it } from 'vitest';
import { useFleet } from '../support/fleet.ts';
import { configMap, widget, widgetCrd } from '../support/manifests.ts';
import {
  chart,
  ECHO,
  fleetService,
  inRelease,
  useServices,
  WORKLOAD,
} from '../support/services.ts';
import { eventually, unique } from '../support/shared.ts';

const fleet = useFleet();
const services = useServices(fleet);
const REPAIR = { syncMode: 'ContinuousWithDriftDetection' };
const admin = () => fleet.admins.one;
const valuesBecome = (name, values) =>
  eventually(async () => expect((await services.echo(name))?.values).toEqual(values));
const edit = (name) =>
  admin().patch(inRelease('ConfigMap', name), { data: { values: '"edited"' } });

describe.concurrent('drift in a release', () => {
  it('is repaired with no Helm run and no new revision', async () => {
    const name = await services.offer(unique('repair'), {
      'templates/echo.yaml': ECHO,
      'templates/secret.yaml':
        'apiVersion: v1\nkind: Secret\nmetadata: { name: s }\nstringData: { key: value }\n',
    });
    await fleet.settle(fleetService(name, [{ name, template: name }], REPAIR));
    const [secret, runs] = [inRelease('Secret', 's', name), services.helmRequests(name)];

    await edit(name);
    await admin().patch(secret, { data: { key: btoa('edited') } });
    await valuesBecome(name, {});
    await eventually(async () => expect((await admin().get(secret)).data.key).toBe(btoa('value')));
    await admin().delete(inRelease('ConfigMap', name));
    await valuesBecome(name, {});

    expect([runs > 0, services.helmRequests(name), await services.history(name)]).toEqual([
      true,
      runs,
      ['deployed'],
    ]);
    await eventually(async () =>
      expect(await fleet.events(name)).toContain(
        `DriftRepaired: one: restored ConfigMap/${name}/${name}`,
      ),
    );
    // Helm still takes the restored object for its own.
    await fleet.settle(fleetService(name, [{ name, template: name, values: 'v: 2' }], REPAIR));
  });

  it('is reported and left under Continuous, until the mode changes', async () => {
    const name = unique('report');
    const source = (settings) => fleetService(name, [{ name, template: 'echo' }], settings);
    await fleet.settle(source());
    const drifted = async () =>
      (await services.conditions(source()))[`${name}.${name}/Drifted`]?.message;
    const writes = fleet.taps.one.writesTo(name).length;

    await edit(name);
    await fleet.becomes(source(), {
      status: 'True',
      message: `one: Release/${name}/${name}: ConfigMap/${name}/${name} was changed`,
    });
    await admin().delete(inRelease('ConfigMap', name));
    await eventually(async () => expect(await drifted()).toMatch(/was deleted$/));
    await fleet.taps.one.laterChecks();
    expect([
      fleet.taps.one.writesTo(name).length,
      (await fleet.events(name)).filter((event) => event.startsWith('Drifted')).length,
    ]).toEqual([writes, 2]);

    await fleet.settle(source(REPAIR), { status: 'True', message: '' });
    expect([(await services.echo(name)).values, await drifted()]).toEqual([{}, undefined]);
  });

  it('includes an upgrade or an uninstall by hand', async () => {
    const name = unique('hand');
    const source = (settings) => fleetService(name, [{ name, template: 'echo' }], settings);
    const byHand = () =>
      services.helm(`upgrade ${name} ${services.url}/echo-1.0.0.tgz -n ${name} --set by=hand`);
    await fleet.settle(source());

    await byHand();
    await fleet.becomes(source(), {
      message: expect.stringMatching('someone else made revision 2'),
    });
    await services.helm(`uninstall ${name} -n ${name}`);
    await fleet.becomes(source(), {
      reason: 'Rejected',
      message: expect.stringMatching('someone else uninstalled it'),
    });

    await fleet.settle(source(REPAIR));
    await byHand();
    await eventually(async () =>
      expect(await services.history(name)).toEqual(['superseded', 'superseded', 'deployed']),
    );
    await valuesBecome(name, {});
  });

  it('is no way to make a release that never worked count as ready', async () => {
    const name = await services.offer(unique('never'), { 'templates/app.yaml': WORKLOAD });
    const source = fleetService(name, [{ name, template: name, values: 'image: app:broken' }]);
    await fleet.settle(source, {
      reason: 'Waiting',
      message: expect.stringMatching('Pods are'),
    });

    await services.helm(
      `upgrade ${name} ${services.url}/${name}-1.0.0.tgz -n ${name} --reset-values`,
    );

    await fleet.becomes(source, {
      reason: 'Rejected',
      message: expect.stringMatching('someone else made revision 2'),
    });
  });

  it('case 10: spares ignored objects and excluded fields, through an upgrade too', async () => {
    const name = await services.offer(unique('spare'), {
      'templates/echo.yaml': ECHO,
      'templates/app.yaml': WORKLOAD,
    });
    const rules = {
      ...REPAIR,
      DriftIgnore: [{ kind: 'ConfigMap' }],
      DriftExclusions: [{ paths: ['/spec/replicas'], target: { kind: 'Deployment' } }],
    };
    const source = (values) => fleetService(name, [{ name, template: name, values }], rules);
    const app = inRelease('Deployment', name);
    const state = async () => {
      const { spec } = await admin().get(app);
      return [spec.replicas, spec.template.spec.containers[0].image];
    };
    await fleet.settle(source('replicas: 2'));
    expect(await state()).toEqual([2, 'app:1']);

    await edit(name);
    await fleet.kubectl(`--context one -n ${name} scale deployment ${name} --replicas 7`);
    await fleet.kubectl(`--context one -n ${name} set image deployment/${name} app=app:edited`);
    await eventually(async () => expect(await state()).toEqual([7, 'app:1']));
    expect((await services.echo(name)).values).toBe('edited');

    await fleet.settle(source('replicas: 2\nimage: app:2'));
    expect(await state()).toEqual([7, 'app:2']);
  });
});

describe.concurrent('CRDs in a chart', () => {
  it('case 17: upgrades crds/ first, and is quiet afterwards', async () => {
    const name = unique('crds');
    const schema = (...fields) => ({
      type: 'object',
      properties: {
        spec: {
          type: 'object',
          properties: Object.fromEntries(fields.map((field) => [field, { type: 'integer' }])),
        },
      },
    });
    const unused = await chart('unused', '1.0.0', { 'crds/crd.yaml': widgetCrd(`${name}-unused`) });
    const files = (spec) => ({
      'Chart.yaml': `{ apiVersion: v2, name: ${name}, version: ${spec.size}.0.0, dependencies: [{ name: unused, version: 1.0.0, condition: unused.enabled }] }`,
      'values.yaml': 'unused: { enabled: false }',
      'charts/unused-1.0.0.tgz': unused,
      'crds/crd.yaml': widgetCrd(name, ['v1'], schema(...Object.keys(spec))),
      'templates/widget.yaml': widget(name, { spec }),
      ...(spec.weight && {
        'crds/new.yaml': widgetCrd(`${name}-new`),
        'templates/new.yaml': widget(`${name}-new`),
      }),
    });
    await services.offer(name, files({ size: 1 }));
    const source = fleetService(name, [{ name, template: name }], REPAIR);
    await fleet.settle(source);

    await services.offer(name, files({ size: 2, weight: 3 }), '2.0.0');
    await eventually(async () =>
      expect(await services.history(name)).toEqual(['superseded', 'deployed']),
    );
    await fleet.becomes(source, { status: 'True' });

    expect([
      (await admin().get(widget(name))).spec,
      await admin().get(widgetCrd(`${name}-unused`)),
    ]).toEqual([{ size: 2, weight: 3 }, undefined]);
    const activity = () => [fleet.taps.one.writesTo(name).length, services.helmRequests(name)];
    const before = activity();
    await fleet.taps.one.laterChecks();
    expect(activity()).toEqual(before);
    await services.remove(source);
    expect([
      await admin().get(widget(name)),
      (await admin().get(widgetCrd(name))).metadata.deletionTimestamp,
    ]).toEqual([undefined, undefined]);
  });

  async function providerAndUser(prefix, metadata) {
    const name = unique(prefix);
    await services.offer(`${name}-crd`, {
      'templates/crd.yaml': widgetCrd(name),
      'templates/echo.yaml': ECHO,
    });
    await services.offer(`${name}-user`, {
      'templates/widget.yaml': widget(name, metadata),
      'templates/echo.yaml': ECHO,
    });
    const source = fleetService(name, [
      { name: `${name}-user`, template: `${name}-user`, dependsOn: [{ name: `${name}-crd` }] },
      { name: `${name}-crd`, template: `${name}-crd` },
    ]);
    await fleet.settle(source);
    return { name, source };
  }

  it('case 7: uninstalls a provider only once its dependent has gone', async () => {
    const { name, source } = await providerAndUser('order', {
      finalizers: ['example.com/operator'],
    });

    const removed = services.remove(source);
    await eventually(async () =>
      expect((await fleet.get(source)).status.conditions[0].message).toMatch(
        /Widget.*still being deleted/,
      ),
    );
    expect(await services.history(`${name}-crd`)).toEqual(['deployed']);
    await admin().patch(widget(name), { metadata: { finalizers: null } });
    await removed;

    expect([await admin().get(widgetCrd(name)), await services.history(`${name}-crd`)]).toEqual([
      undefined,
      [],
    ]);
  });

  it('case 7: counts a kind that has gone as deleted', async () => {
    const { name, source } = await providerAndUser('gone');
    await admin().delete(widgetCrd(name));
    await eventually(async () => expect(await admin().get(widgetCrd(name))).toBeUndefined());

    await services.remove(source);

    expect([await services.echo(`${name}-user`), await services.history(`${name}-user`)]).toEqual([
      undefined,
      [],
    ]);
  });

  it("keeps a CRD that has someone else's instances, and a Namespace that holds what a distribution wants", async () => {
    const name = unique('keep');
    const space = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: `${name}-extra` } };
    await services.offer(name, {
      'templates/crd.yaml': widgetCrd(name),
      'templates/ns.yaml': space,
      'templates/echo.yaml': ECHO,
    });
    const source = fleetService(name, [{ name, template: name }]);
    await fleet.settle(source);
    await admin().create(widget(name));
    await fleet.rollOut(`${name}-rd`, [configMap('kept', {}, { namespace: space.metadata.name })]);

    await services.offer(
      name,
      { 'templates/ns.yaml': space, 'templates/echo.yaml': ECHO },
      '2.0.0',
    );
    await fleet.becomes(source, { status: 'True' });
    await eventually(async () => expect((await services.echo(name)).version).toBe('2.0.0'));
    await services.remove(source);

    expect([
      await services.echo(name),
      (await admin().get(widget(name))).spec,
      (await admin().get(space)).status.phase,
    ]).toEqual([undefined, { size: 1 }, 'Active']);
    expect((await fleet.events(name)).join()).toMatch(
      /LeftBehind.*CustomResourceDefinition.*still has instances/,
    );
  });
});
