import {
  type DistributionSpec,
  listManifests,
  type ManifestSource,
} from '../resources/distribution.ts';
import { type Manifest, objectKey, refOf } from '../resources/manifest.ts';
import { parseLabelQuery, type SpaceSelector, toLabelSelector } from '../resources/selectors.ts';
import { UsageError } from './session.ts';

export interface Selection {
  selector?: string[];
  spaces?: string[];
  all?: boolean;
}

export function selectorFrom({ selector, spaces, all }: Selection): SpaceSelector | undefined {
  if (all) return { labelSelectors: [{}] };
  // An unset shell variable must not select the whole fleet.
  if ([...(selector ?? []), ...(spaces ?? [])].some((text) => text.trim() === '')) {
    throw new UsageError('the selection is empty; to select every space, use --all');
  }
  if (spaces)
    return { names: spaces.flatMap((list) => list.split(',')).map((name) => name.trim()) };
  return (
    selector && { labelSelectors: selector.map((text) => toLabelSelector(parseLabelQuery(text))) }
  );
}

/**
 * Files cannot say `ApplyOnce`, so each object keeps the strategy that it has. A new one gets
 * `ApplyOnce` only if all the others have it.
 */
export function sourcesFrom(
  manifests: Manifest[],
  existing: DistributionSpec | undefined,
): ManifestSource[] {
  const keyOf = (manifest: unknown): string => objectKey(refOf(manifest as Manifest));
  const listed = listManifests(existing?.sources ?? []);
  const known = new Map(listed.map(({ value, once }) => [keyOf(value), once]));
  const allOnce = listed.length > 0 && listed.every(({ once }) => once);

  const sources: ManifestSource[] = [];
  for (const manifest of manifests) {
    const strategy = (known.get(keyOf(manifest)) ?? allOnce) ? 'ApplyOnce' : undefined;
    const last = sources.at(-1);
    if (last && last.strategy === strategy) last.inline.manifests.push(manifest);
    else sources.push({ type: 'Inline', strategy, inline: { manifests: [manifest] } });
  }
  return sources;
}
