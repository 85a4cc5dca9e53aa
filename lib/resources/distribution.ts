import * as z from 'zod';
import { driftExclusions } from './drift-rules.ts';
import { type JsonObject, without } from './json.ts';
import { ageColumn, type Kind, nameColumn, type Review } from './kind.ts';
import { limits } from './limits.ts';
import {
  displayName,
  findRepeats,
  isSecret,
  type Located,
  type Manifest,
  manifestFaults,
  objectKey,
  openLists,
  refOf,
} from './manifest.ts';
import { dottedName, type ObjectMeta, type Resource } from './meta.ts';
import { type Removals, removalsAfter } from './removals.ts';
import { rolloutFields } from './rollout/spec.ts';
import { fieldPath } from './schema.ts';
import { spaceSelector } from './selectors.ts';
import { currentStatus, type SourceStatus, sourceStatus, tallyColumns } from './source-status.ts';

export const MANAGED_BY_LABEL = 'resourcedistribution.spaces.upbound.io/managed-by';
export const PRUNE_ANNOTATION = 'resourcedistribution.spaces.upbound.io/prune';

export const RECREATE_ANNOTATION = 'spaceport.dev/recreate';

export function forbidsPruning(metadata: ObjectMeta): boolean {
  return metadata.annotations?.[PRUNE_ANNOTATION] === 'false';
}

const manifestSource = z.strictObject({
  type: z.enum(['Inline']).describe('Where the manifests are.'),
  strategy: z
    .enum(['Reconcile', 'ApplyOnce'])
    .optional()
    .describe(
      '`Reconcile`, the default, keeps each object matching its manifest. `ApplyOnce` creates it, ' +
        'and then never changes, recreates or deletes it.',
    ),
  template: z
    .boolean()
    .optional()
    .describe('Render the keys and strings of these manifests as Go templates, for each space.'),
  inline: z
    .strictObject({
      manifests: z
        .array(z.unknown().meta({ type: 'object', 'x-kubernetes-preserve-unknown-fields': true }))
        .describe('Kubernetes objects. A `List` stands for its items.'),
    })
    .describe('Manifests written in place.'),
});
export type ManifestSource = z.infer<typeof manifestSource>;

const spec = z.strictObject({
  environment: dottedName
    .optional()
    .describe('An Environment of the group, in place of a selector.'),
  controlPlaneSelector: spaceSelector
    .optional()
    .describe('Which spaces of the group get the manifests. With both fields, both must match.'),
  sources: z.array(manifestSource).describe('The manifests, in order.'),
  deletionPolicy: z
    .enum(['Orphan', 'Delete'])
    .default('Orphan')
    .describe('Whether objects are deleted when their manifest, or the distribution, is removed.'),
  applyOrder: z
    .enum(['Listed', 'Parallel'])
    .default('Listed')
    .describe(
      '`Listed` applies one at a time, in order. `Parallel` goes in stages, CRDs and namespaces ' +
        'first and webhooks last, concurrently within each.',
    ),
  driftExclusions: driftExclusions
    .optional()
    .describe('Fields that belong to someone else once the object exists.'),
  allowEmpty: z
    .boolean()
    .optional()
    .describe('Accept a distribution with no manifests. Under `Delete`, that prunes everything.'),
  ...rolloutFields,
});
export type DistributionSpec = z.infer<typeof spec>;

/** As the registry lists it: the manifests are in its revision. */
export interface Distribution extends Resource {
  spec: Omit<DistributionSpec, 'sources'>;
  status?: SourceStatus;
}

export function specIn(content: JsonObject): DistributionSpec {
  return content.spec as DistributionSpec;
}

export interface ListedManifest extends Located {
  once: boolean;
  template: boolean;
}

export function listManifests(sources: ManifestSource[]): ListedManifest[] {
  return sources.flatMap(({ strategy, template = false, inline }, source) =>
    inline.manifests
      .flatMap((value, index) =>
        openLists(value, ['spec', 'sources', source, 'inline', 'manifests', index]),
      )
      .map((located) => ({ ...located, once: strategy === 'ApplyOnce', template })),
  );
}

/** What would become of each listed object if its manifest went now. */
export function fatesOf({ sources }: DistributionSpec): Removals {
  return listManifests(sources).map(({ value, once }) => {
    const manifest = value as Manifest;
    const otherwise = forbidsPruning(manifest.metadata) ? 'Annotated' : 'Prune';
    return [objectKey(refOf(manifest)), once ? 'Once' : otherwise];
  });
}

function review(distribution: Distribution): Review {
  const { sources, allowEmpty, environment, controlPlaneSelector } =
    distribution.spec as DistributionSpec;
  if (!environment === !controlPlaneSelector) {
    return {
      faults: [{ field: 'spec', message: 'give either controlPlaneSelector or environment' }],
    };
  }
  const listed = listManifests(sources);
  const refuse = (message: string): Review => ({ faults: [{ field: 'spec.sources', message }] });
  if (listed.length === 0 && !allowEmpty) {
    return refuse('holds no manifests; set spec.allowEmpty: true if that is meant');
  }
  if (listed.length > limits.revisionObjects) {
    return refuse(
      `holds ${listed.length} objects, and the limit is ${limits.revisionObjects}; split it into several distributions`,
    );
  }
  const faults = listed.flatMap(manifestFaults);
  if (faults.length > 0) return { faults };

  const nameOf = ({ value }: Located): string => displayName(refOf(value as Manifest));
  // In an environment, a manifest without a namespace could turn out to be in any.
  const manifestOf = ({ value }: Located): Manifest => value as Manifest;
  const anywhere = (item: Located): string =>
    objectKey({ ...refOf(manifestOf(item)), namespace: '' });
  const unplaced = new Set(
    listed.filter((item) => environment && !manifestOf(item).metadata.namespace).map(anywhere),
  );
  const repeats = findRepeats(listed, (item) =>
    unplaced.has(anywhere(item))
      ? { ...manifestOf(item), metadata: { name: manifestOf(item).metadata.name } }
      : manifestOf(item),
  );
  const secrets = listed.filter(({ value }) => isSecret(value)).map(nameOf);
  const shown = secrets.slice(0, 3).join(', ') + (secrets.length > 3 ? ' and others' : '');
  return {
    faults: repeats.map(([again, first]) => ({
      field: fieldPath(again.path),
      message: `${nameOf(again)} is already listed at ${fieldPath(first.path)}`,
    })),
    warnings: secrets.length
      ? [
          `this distribution holds ${shown}. It is stored sealed, and only admins can read the values back`,
        ]
      : [],
  };
}

export const distributionKind: Kind<Distribution> = {
  group: 'spaces.upbound.io',
  version: 'v1alpha1',
  kind: 'ResourceDistribution',
  plural: 'resourcedistributions',
  shortNames: ['rd'],
  namespaced: true,
  feature: 'distributions',
  description: 'Applies a set of manifests to every space that it selects in its group.',
  name: dottedName,
  fields: {
    spec: spec.describe('What goes where.'),
    status: sourceStatus.describe('How far the rollout has come.'),
  },
  writtenBy: 'Admin',
  outline: (content) => ({
    spec: without(specIn(content), 'sources'),
    internal: specIn(content).sources.some(({ template }) => template)
      ? { templated: true }
      : undefined,
  }),
  removals: (previous, earlier, next) =>
    specIn(next).deletionPolicy === 'Delete'
      ? removalsAfter(earlier, fatesOf(specIn(previous)), fatesOf(specIn(next)))
      : [],
  chronicle: {
    payload: (content) => [specIn(content).sources, specIn(content).driftExclusions],
    listed: (content) => fatesOf(specIn(content)),
  },
  columns: [nameColumn, ...tallyColumns, ageColumn],
  review,
  status: currentStatus,
};
