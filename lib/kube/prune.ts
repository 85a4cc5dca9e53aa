import { kindKey } from '../resources/manifest.ts';
import type { ObjectMeta } from '../resources/meta.ts';
import { despiteContention } from './apply.ts';
import { addressOf, type Cluster } from './cluster.ts';
import { waiting } from './failure.ts';
import type { Entry, Kept } from './inventory.ts';
import type { Owner } from './owner.ts';
import { type Claim, type Leftover, reasonToKeep } from './prune-guards.ts';
import { explainRefusal } from './redaction.ts';
import { inPruneOrder, isCustom, NAMESPACE } from './stages.ts';
import type { Wanted } from './wanted.ts';

export interface PrunePlan {
  owner: Owner;
  /** What every source of this cluster wants right now. Asked before each deletion. */
  claims(): Promise<Claim[]>;
  /** Of the other sources. */
  leftovers(): Promise<Leftover[]>;
  /** Whether an object counts as pruned only once it has gone, not once its deletion has begun. */
  untilGone: boolean;
  /** How long a custom resource's finalizers get before its operator may be deleted too. */
  finalizerGraceMs: number;
  /** What the source still wants, whose secrets no error may show. */
  wanted: Wanted[];
  /** Namespaces in which nothing is pruned for now. */
  spared?: ReadonlySet<string>;
  proceed(): Promise<boolean>;
}

type Outcome = { kept: Kept } | { behind: Leftover } | { terminating: ObjectMeta } | 'Done';

async function pruneObject(
  cluster: Cluster,
  inventory: Entry[],
  entry: Entry,
  plan: PrunePlan,
): Promise<Outcome> {
  const resource = await cluster.discovery.findAtAnyVersion(entry);
  if (!resource) return 'Done';
  const address = addressOf(resource, entry);
  const live = await cluster.readMetadata(address);
  if (!live) return 'Done';
  // An object created once was left to another tool, which is free to drop the label.
  if (plan.owner.disowns(live) && !(entry.once && entry.applied)) return 'Done';
  // One object can go by two names, such as in two API groups.
  if (inventory.some(({ dropped, applied }) => !dropped && applied?.uid === live.uid))
    return 'Done';
  if (live.deletionTimestamp && !entry.once) return { terminating: live };

  const claims = await plan.claims();
  const all = kindKey(entry) === NAMESPACE ? await plan.leftovers() : [];
  const leftovers = all.filter(({ ref }) => ref.namespace === entry.name);
  const kept = await reasonToKeep({
    cluster,
    owner: plan.owner,
    entry,
    address,
    live,
    claims,
    leftovers,
    inventory,
  });
  if (kept) return { kept };
  if (leftovers[0]) return { behind: leftovers[0] };
  const terminating = await cluster.delete(address, live);
  return terminating ? { terminating } : 'Done';
}

function needsItsOperator(entry: Entry, live: ObjectMeta, graceMs: number): boolean {
  // The timestamp is cut to whole seconds.
  return isCustom(entry) && Date.now() < Date.parse(live.deletionTimestamp ?? '') + 1000 + graceMs;
}

/**
 * Deletes the dropped entries' objects, and takes those entries out of `inventory` as it goes.
 * Entries that already have a failure count as tried. Returns false if it was told to stop.
 */
export async function prune(
  cluster: Cluster,
  inventory: Entry[],
  plan: PrunePlan,
): Promise<boolean> {
  for (const entry of inPruneOrder(
    inventory.filter(
      ({ dropped, failure, namespace }) => dropped && !failure && !plan.spared?.has(namespace),
    ),
  )) {
    if (!(await plan.proceed())) return false;
    let outcome: Outcome;
    try {
      outcome = await despiteContention(() => pruneObject(cluster, inventory, entry, plan));
    } catch (error) {
      const failure = await explainRefusal(cluster, error, entry, plan.wanted);
      entry.failure = { ...failure, message: `cannot delete it: ${failure.message}` };
      entry.kept = undefined;
      continue;
    }

    entry.kept = outcome !== 'Done' && 'kept' in outcome ? outcome.kept : undefined;
    if (entry.kept) continue;
    if (outcome !== 'Done' && 'behind' in outcome) {
      entry.failure = waiting(
        'InUse',
        `"${outcome.behind.source}" has yet to take its objects out of it`,
      );
      continue;
    }
    const lingering = outcome !== 'Done' && 'terminating' in outcome && outcome.terminating;
    const holdBack = lingering && needsItsOperator(entry, lingering, plan.finalizerGraceMs);
    if (holdBack || (lingering && plan.untilGone)) {
      entry.failure = waiting('Terminating', 'it is still being deleted');
      if (holdBack) break;
    } else {
      inventory.splice(inventory.indexOf(entry), 1);
    }
  }
  return true;
}
