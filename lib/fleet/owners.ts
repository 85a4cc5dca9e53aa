import type { SourceResource } from '../resources/bundle.ts';
import { uidOf } from '../resources/meta.ts';
import { type Fleet, resolveTask } from './fleet.ts';
import { reportTo } from './services/report.ts';

/** Passes a change of a bundle's status on. Beside services, owners act on it, which is for `resolve`. */
export async function tellOwner(fleet: Fleet, source: SourceResource): Promise<void> {
  const { owner, services, received, registration } = source.spec;
  // The status of these is read from the bundle itself.
  if (!owner || received || (registration && !source.metadata.deletionTimestamp)) return;
  await (services && !registration
    ? reportTo(fleet, owner)
    : fleet.store.leases.request(resolveTask(source), [uidOf(source)]));
}
