import { type Fleet, hint, planTask, resolveTask } from '../fleet/fleet.ts';
import { type Resource, timestamp, uidOf } from '../resources/meta.ts';
import type { Task } from '../store/due.ts';
import type { Stored } from '../store/resources.ts';

// Like every step that writes, these return nothing if they lost a race.

/** Only marks it. The task removes it once every space has done its part. */
export async function markDeleting<T extends Resource>(
  fleet: Fleet,
  stored: Stored<T>,
  task: Task,
): Promise<T | undefined> {
  if (stored.resource.metadata.deletionTimestamp) return stored.resource;
  const marked = await fleet.store.resources.markDeleting(stored, timestamp(Date.now()), task);
  if (marked) await hint(fleet, task);
  return marked?.resource;
}

export async function removeReferenced(
  { store }: Fleet,
  stored: Stored<Resource>,
): Promise<Resource | undefined> {
  const { resource } = stored;
  if (!(await store.resources.remove(stored))) return undefined;
  await store.leases.request(resolveTask(resource), [uidOf(resource)]);
  // The planner purges what is stored under any UID that it is given and does not know.
  await store.leases.request(planTask(resource), [uidOf(resource)]);
  return resource;
}
