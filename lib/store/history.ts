import { digestOf } from '../kube/wanted.ts';
import type { SourceResource } from '../resources/bundle.ts';
import type { Chronicle } from '../resources/kind.ts';
import { clip } from '../resources/limits.ts';
import { describeMassDeletion, isMassDeletion, prunedOf } from '../resources/rollout/brake.ts';
import {
  barOn,
  type HistoryEntry,
  type Ledger,
  refugeOf,
  targetOf,
} from '../resources/rollout/ledger.ts';
import type { Revision, Revisions } from './revisions.ts';

/** Where a change came from. */
export interface Byline {
  author?: string;
  commit?: string;
}

interface Edit extends Byline {
  source: SourceResource;
  revision: Revision;
  key: string;
}

type Past = Ledger & { resource: SourceResource };

/** Against the oldest revision that spaces may still have, so that several edits cannot add up unseen. */
export async function deletionsBy(
  revisions: Revisions,
  chronicle: Chronicle,
  earlier: Ledger,
  { removals }: Revision,
): Promise<{ going: string[]; all: number }> {
  if (earlier.history.length === 0 || removals.length === 0) return { going: [], all: 0 };
  const { content } = await revisions.get<Revision>((refugeOf(earlier) ?? targetOf(earlier)).key);
  const listed = chronicle.listed(content);
  return { going: prunedOf(listed, removals), all: listed.length };
}

function termsOf({ spec, internal }: SourceResource): HistoryEntry['terms'] {
  const { controlPlaneSelector, environment, services } = spec;
  return {
    controlPlaneSelector,
    environment,
    services: services && { ...services, keys: [] },
    templated: internal?.templated,
  };
}

/** A source's history with one more generation in it. */
export async function historyAfter(
  revisions: Revisions,
  chronicle: Chronicle,
  past: Past | undefined,
  { source: { metadata, spec }, revision, key, author, commit }: Edit,
): Promise<HistoryEntry[]> {
  const { history = [], rollout = {} } = past ?? {};
  const { generation = 1 } = metadata;
  const digest = digestOf(chronicle.payload(revision.content), revision.salt);
  const reach = digestOf([spec.controlPlaneSelector, spec.environment], revision.salt);
  const latest = history.at(-1);
  const same = latest?.digest === digest && latest.reach === reach ? latest : undefined;
  const earlier = history
    .filter((entry) => entry !== same)
    .map((entry) =>
      past && entry === latest ? { ...entry, terms: termsOf(past.resource) } : entry,
    );

  const gated = spec.rollout && true;
  // What has been let out cannot be held back afterwards.
  if (same && !barOn(rollout, same))
    return [...earlier, { ...same, generation, key, gated: same.gated && gated }];

  const { going, all } = await deletionsBy(
    revisions,
    chronicle,
    { history: earlier, rollout },
    revision,
  );
  const brake = isMassDeletion(going.length, all) ? describeMassDeletion(going, all) : undefined;
  // An annotation that an earlier edit left says nothing of this one.
  const stale = commit === history.findLast((entry) => entry.commit)?.commit;
  const first = same ?? {
    revision: generation,
    digest,
    reach,
    at: Date.now(),
    author,
    commit: commit && !stale ? clip(commit, 100) : undefined,
  };
  return [...earlier, { ...first, generation, key, gated, brake }];
}
