import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { useFleet } from '../support/fleet.ts';
import { configMap, distribution, on } from '../support/manifests.ts';
import { folderWith, unique } from '../support/shared.ts';

const fleet = useFleet({ tickSeconds: 5 });
const read = async (name) =>
  JSON.parse(await fleet.kubectl(`get rd ${name} -o json --show-managed-fields`));
const example = (name, value, spec) => distribution(name, [configMap(name, { value })], spec);
const valueIn = (object) => object.spec.sources[0].inline.manifests[0].data.value;

describe.concurrent('stock kubectl', () => {
  it.each(['apply', 'apply --server-side'])(
    '%s creates, updates, and removes dropped fields',
    async (apply) => {
      const name = unique('apply');
      await fleet.kubectl(`${apply} -f -`, example(name, 'a', { deletionPolicy: 'Delete' }));
      await fleet.kubectl(`${apply} -f -`, example(name, 'a', { deletionPolicy: 'Delete' }));
      expect(await read(name)).toMatchObject({
        metadata: { generation: 1 },
        spec: { deletionPolicy: 'Delete' },
      });

      await fleet.kubectl(`${apply} -f -`, example(name, 'b'));

      const live = await read(name);
      expect(live).toMatchObject({
        metadata: { generation: 2 },
        spec: { deletionPolicy: 'Orphan' },
      });
      expect(valueIn(live)).toBe('b');
    },
  );

  it('moves from client-side to server-side apply and back', async () => {
    const name = unique('switch');
    await fleet.kubectl('apply -f -', example(name, 'a', { deletionPolicy: 'Delete' }));

    await fleet.kubectl('apply --server-side -f -', example(name, 'b', { applyOrder: 'Parallel' }));
    expect((await read(name)).spec).toMatchObject({
      deletionPolicy: 'Orphan',
      applyOrder: 'Parallel',
    });

    const { stderr } = await fleet.tryKubectl('apply -f -', example(name, 'c'));
    expect(stderr).toBe('');
    expect((await read(name)).spec).toMatchObject({ applyOrder: 'Listed' });
  });

  it('reports a server-side conflict, and takes the field when forced', async () => {
    const name = unique('conflict');
    await fleet.kubectl('apply --server-side --field-manager=ci -f -', example(name, 'a'));

    const { stderr } = await fleet.tryKubectl('apply --server-side -f -', example(name, 'b'));
    expect(stderr).toContain('conflict with "ci": .spec.sources');

    await fleet.kubectl('apply --server-side --force-conflicts -f -', example(name, 'b'));
    expect(valueIn(await read(name))).toBe('b');
  });

  it.each(['', ' --server-side'])('dry-runs and diffs%s without storing anything', async (mode) => {
    const name = unique('dry');
    await fleet.kubectl(`apply${mode} --dry-run=server -f -`, example(name, 'a'));
    expect(await fleet.summary(name)).toBeUndefined();
    await fleet.kubectl(`apply${mode} -f -`, example(name, 'a'));
    await fleet.shows(name, { Ready: 'True' });

    const same = await fleet.tryKubectl(`diff${mode} -f -`, example(name, 'a'));
    const different = await fleet.tryKubectl(`diff${mode} -f -`, example(name, 'b'));
    await fleet.kubectl(`delete rd ${name} --dry-run=server`);

    expect(same).toMatchObject({ code: 0, stdout: '' });
    expect(different.code).toBe(1);
    expect(different.stdout).toMatch(/^- +value: a\n\+ +value: b$/m);
    const live = await read(name);
    expect([valueIn(live), live.metadata.deletionTimestamp]).toEqual(['a', undefined]);
  });

  it('gets by label, across groups and in pages', async () => {
    const [group, tag] = [unique('group'), unique('tag')];
    await fleet.kubectl(`create namespace ${group}`);
    const items = [
      ['default', 'a'],
      ['default', 'b'],
      [group, 'c'],
    ].map(([namespace, letter]) => ({
      ...example(`${tag}-${letter}`, letter, on('nowhere')),
      metadata: { name: `${tag}-${letter}`, namespace, labels: { tag, letter } },
    }));
    await fleet.kubectl('apply -f -', { apiVersion: 'v1', kind: 'List', items });
    const names = async (...args) =>
      (await fleet.kubectl(['get', 'rd', ...args]))
        .match(new RegExp(`(?<=${tag}-)\\w`, 'g'))
        .join('');

    expect(await names('-l', `tag=${tag}`)).toBe('ab');
    expect(await names('-l', `tag=${tag}`, '-n', group)).toBe('c');
    expect(await names('-l', `tag=${tag}`, '-A', '--chunk-size=1')).toBe('abc');
    expect(
      await names('-l', `tag=${tag},letter notin (b)`, '-A', '--chunk-size=1', '-o', 'name'),
    ).toBe('ac');
    expect(await fleet.kubectl(`get rd ${tag}-a -o yaml`)).toContain('value: a');
    const page = await fleet.api(
      'GET',
      `/apis/spaces.upbound.io/v1alpha1/resourcedistributions?limit=2&labelSelector=tag=${tag}`,
    );
    expect([page.items.length, typeof page.metadata.continue]).toEqual([2, 'string']);
  });

  it('waits, describes with events, and deletes', async () => {
    const name = unique('wait');
    await fleet.kubectl('create -f -', example(name, 'a'));

    await fleet.kubectl(`wait --for=condition=Ready rd/${name} --timeout=90s`);

    expect((await fleet.admins.one.get(configMap(name))).data).toEqual({ value: 'a' });
    await expect
      .poll(() => fleet.kubectl(`describe rd ${name}`), { timeout: 30_000 })
      .toMatch(/Normal +Provisioned .* generation 1 is applied on 1\/1/);
    expect(await fleet.kubectl('describe space one')).toMatch(
      /Normal +Active .* reached Kubernetes v1\.34/,
    );
    await fleet.kubectl(`delete rd ${name}`);
    expect((await fleet.tryKubectl(`get rd ${name}`)).stderr).toContain('NotFound');
  });

  it('explains fields', async () => {
    expect(await fleet.kubectl('explain resourcedistribution.spec.deletionPolicy')).toMatch(
      /Orphan\s+Delete/,
    );
    expect(await fleet.kubectl('explain space.spec.cluster')).toMatch(
      /clusterName\s+<string> -required-/,
    );
  });

  it('patches, labels and edits', async () => {
    const name = unique('edit');
    await fleet.kubectl('apply -f -', example(name, 'a'));
    const editor = join(folderWith({ 'edit.sed': 's/value: a$/value: edited/' }), 'edit.sed');

    await fleet.kubectl(`patch rd ${name} --type merge -p {"spec":{"deletionPolicy":"Delete"}}`);
    await fleet.kubectl(
      `patch rd ${name} --type json -p [{"op":"replace","path":"/spec/applyOrder","value":"Parallel"}]`,
    );
    await fleet.kubectl(`label rd ${name} team=shop`);
    await fleet.kubectl(`edit rd ${name}`, undefined, { KUBE_EDITOR: `sed -i -f ${editor}` });

    const live = await read(name);
    expect(live).toMatchObject({
      metadata: { generation: 4, labels: { team: 'shop' } },
      spec: { deletionPolicy: 'Delete', applyOrder: 'Parallel' },
    });
    expect(valueIn(live)).toBe('edited');
  });

  it('answers a stale resourceVersion with 409', async () => {
    const name = unique('stale');
    await fleet.rollOut(name, [configMap(name)]);
    const old = await read(name);
    await fleet.kubectl(`label rd ${name} first=true`);
    const path = `/apis/spaces.upbound.io/v1alpha1/namespaces/default/resourcedistributions/${name}`;
    const { resourceVersion } = old.metadata;

    expect((await fleet.tryKubectl('replace -f -', old)).stderr).toContain('(Conflict)');
    expect(
      (await fleet.tryKubectl(`label rd ${name} a=b --resource-version=${resourceVersion}`)).stderr,
    ).toContain('(Conflict)');
    await expect(
      fleet.api('DELETE', path, { preconditions: { resourceVersion } }),
    ).rejects.toMatchObject({ code: 409 });
    await fleet.kubectl('replace -f -', await read(name));
  });

  it('loses none of several simultaneous writes', async () => {
    const name = unique('race');
    await fleet.kubectl('apply -f -', example(name, 'a'));
    const keys = ['a', 'b', 'c', 'd', 'e'];

    await Promise.all(keys.map((key) => fleet.kubectl(`label rd ${name} ${key}=1`)));

    expect(Object.keys((await read(name)).metadata.labels).sort()).toEqual(keys);
  });

  it('deletes a group only when it is empty', async () => {
    const group = unique('group');
    const inside = { ...example('inside', 'a'), metadata: { name: 'inside', namespace: group } };
    expect((await fleet.tryKubectl('apply -f -', inside)).stderr).toContain(
      `namespaces "${group}" not found`,
    );
    await fleet.kubectl(`create namespace ${group} --save-config`);
    await fleet.kubectl('apply -f -', {
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name: group, labels: { a: 'b' } },
    });
    await fleet.kubectl('apply -f -', inside);

    expect((await fleet.tryKubectl(`delete namespace ${group}`)).stderr).toContain(
      'still holds ResourceDistribution "inside"',
    );
    expect((await fleet.tryKubectl('delete namespace default')).stderr).toContain(
      'cannot be deleted',
    );
    await fleet.kubectl(`delete rd inside -n ${group}`);
    await fleet.kubectl(`delete namespace ${group}`);
    expect(await fleet.kubectl('get namespaces')).not.toContain(group);
  });

  it.each([
    ['an unknown field', { deletionPolcy: 'Delete' }, 'spec.deletionPolcy: unknown field'],
    ['a selector with neither field', { controlPlaneSelector: {} }, 'give labelSelectors or names'],
    [
      'a source without its manifests',
      { sources: [{ type: 'Inline' }] },
      'spec.sources[0].inline: required',
    ],
    [
      'a wrong policy',
      { deletionPolicy: 'delete' },
      'spec.deletionPolicy: expected one of "Orphan"|"Delete"',
    ],
    [
      'a nameless manifest',
      {
        sources: [
          {
            type: 'Inline',
            inline: { manifests: [{ apiVersion: 'v1', kind: 'Pod', metadata: {} }] },
          },
        ],
      },
      'spec.sources[0].inline.manifests[0].metadata.name: required',
    ],
    [
      'an object listed twice',
      {
        sources: [
          {
            type: 'Inline',
            inline: { manifests: [configMap('a'), configMap('a', {}, { namespace: undefined })] },
          },
        ],
      },
      'ConfigMap/a is already listed at spec.sources[0].inline.manifests[0]',
    ],
  ])('refuses %s, with its path', async (_what, spec, message) => {
    const name = unique('bad');
    expect((await fleet.tryKubectl('apply -f -', example(name, 'a', spec))).stderr).toContain(
      message,
    );
    expect(await fleet.summary(name)).toBeUndefined();
  });
});
