import type { Bundle } from '../../resources/bundle.ts';
import { groupOf, uidOf } from '../../resources/meta.ts';
import type { Removals } from '../../resources/removals.ts';
import { selects } from '../../resources/selectors.ts';
import {
  changeOf,
  multiClusterServiceKind,
  type ServiceOwner,
  selectorOf,
} from '../../resources/service-owner.ts';
import { settingsOf, uninstallable } from '../../resources/service-spec.ts';
import { type Space, spaceKey, spaceKind } from '../../resources/space.ts';
import type { Stored } from '../../store/resources.ts';
import type { Fleet } from '../fleet.ts';
import { brakeOn, groupsBehind, groupsTouched, isWantedIn, ownerStatus } from './owner-status.ts';
import { readBundles, reportTo } from './report.ts';

const MIN_SPACES = 3;
const SPACES_NAMED = 10;

/** A space that has the services now. */
export interface Served {
  space: Space;
  bundle: Bundle;
}

export function isMassUninstall(losing: number, served: number): boolean {
  return losing >= MIN_SPACES && losing > served / 2;
}

/** Why a change needs approval, if it does. `removals` are those of the owner's new revision. */
export function reasonToHold(
  owner: ServiceOwner,
  removals: Removals,
  served: Served[],
): string | undefined {
  const { serviceSpec = {}, keepServicesOnSelectorMismatch: keeps } = owner.spec;
  if (settingsOf(serviceSpec).syncMode === 'DryRun') return undefined;
  const [removed, listed] = [new Map(removals), new Map(uninstallable(serviceSpec))];
  const losing = served.filter(({ space, bundle }) => {
    const selected = selects(selectorOf(owner), space.metadata);
    if (keeps && !selected) return false;
    const leaves = !selected || !isWantedIn(owner, groupOf(space));
    return bundle.spec.services?.keys.some(
      (key) => removed.has(key) || (leaves && listed.has(key)),
    );
  });
  if (!isMassUninstall(losing.length, served.length)) return undefined;
  const names = losing.slice(0, SPACES_NAMED).map(({ space }) => spaceKey(space));
  return `held, since it would uninstall from ${losing.length} of ${served.length} spaces: ${names.join(', ')}${losing.length > SPACES_NAMED ? ' and others' : ''}`;
}

/** Going by the bindings, so that spaces count whose releases were kept when they stopped matching. */
async function servedBy({ store }: Fleet, bundle: Bundle): Promise<Served[]> {
  if (bundle.metadata.deletionTimestamp) return [];
  const bindings = await store.bindings.ofSource(uidOf(bundle));
  const spaces = await store.resources.list(spaceKind, { namespace: groupOf(bundle) });
  const has = (space: Space): boolean =>
    (bindings.get(uidOf(space))?.progress.goal ?? 'Delete') !== 'Delete';
  return spaces
    .filter(({ resource }) => has(resource))
    .map(({ resource: space }) => ({ space, bundle }));
}

async function review(fleet: Fleet, stored: Stored<ServiceOwner>): Promise<void> {
  const { resources, leases } = fleet.store;
  let { resource: owner } = stored;
  const bundles = await readBundles(fleet, owner);
  if (brakeOn(owner) === 'Unjudged') {
    const served = (
      await Promise.all([...bundles.values()].map((bundle) => servedBy(fleet, bundle)))
    ).flat();
    const reason = fleet.features.has('services')
      ? reasonToHold(owner, (await resources.revision(stored)).removals, served)
      : undefined;
    const status = ownerStatus(owner, bundles, Date.now());
    // The groups are on record before any of them acts, so that none is forgotten with a bundle in it.
    const internal = {
      ...status.internal,
      groups: groupsTouched(owner),
      brake: { change: changeOf(owner), reason },
    };
    const judged = await resources.setStatus(stored, { ...status, internal });
    if (!judged) {
      const again = await resources.get(multiClusterServiceKind, undefined, owner.metadata.name);
      return again && review(fleet, again);
    }
    owner = judged.resource;
    if (reason && brakeOn(owner) === 'Held')
      await resources.announce(owner, {
        type: 'Warning',
        reason: 'AwaitingApproval',
        message: 'held, since it would uninstall from most of its spaces',
      });
  }
  const behind =
    brakeOn(owner) === 'Released' || owner.spec.suspend ? groupsBehind(owner, bundles) : [];
  for (const group of behind)
    await leases.request({ queue: 'resolve', key: group }, [uidOf(owner)]);
  await reportTo(fleet, { kind: owner.kind, name: owner.metadata.name });
}

/** Passes each changed MultiClusterService on to its groups, unless the change is held. */
export async function reviewFleetServices(fleet: Fleet): Promise<undefined> {
  for (const stored of await fleet.store.resources.list(multiClusterServiceKind)) {
    if (stored.due) await review(fleet, stored);
  }
}
