import type { Revision } from '../../helm/history.ts';
import { TemplateError } from '../../helm/render.ts';
import { type ObjectRef, objectKey } from '../../resources/manifest.ts';
import type { PassContext } from '../context.ts';
import type { Source } from '../state.ts';
import { isFrozen } from './entries.ts';
import { holds } from './judge.ts';

/** Higher priority first, and then the older source. */
export function byPrecedence(a: Source, b: Source): number {
  return (b.services?.priority ?? 0) - (a.services?.priority ?? 0) || a.createdAt - b.createdAt;
}

async function others({ watcher }: PassContext, source: Source): Promise<Source[]> {
  return (await watcher.view()).sources.filter(
    ({ uid, services }) => services && uid !== source.uid,
  );
}

/** The source whose name is on a release, and whether it still wants it. */
export async function holderOf(
  context: PassContext,
  source: Source,
  ref: ObjectRef,
  latest: Revision,
): Promise<{ holder?: Source; wants: boolean }> {
  const holder = (await others(context, source)).find((other) => holds(other, latest));
  const claims = holder?.goal === 'Apply' ? await context.desires.claimsOf(holder) : [];
  return { holder, wants: claims.some((claim) => objectKey(claim.ref) === objectKey(ref)) };
}

/** Who gets a release that its holder gives up. A source that would not install it does not. */
export async function heirTo(
  context: PassContext,
  source: Source,
  ref: ObjectRef,
): Promise<Source | undefined> {
  for (const other of (await others(context, source)).sort(byPrecedence)) {
    if (other.goal !== 'Apply' || other.services?.syncMode === 'DryRun') continue;
    const inventory = await context.state.inventory(other);
    const recorded = inventory.some(
      (entry) => !entry.dropped && objectKey(entry) === objectKey(ref),
    );
    if (isFrozen(other, inventory)) {
      if (recorded) return other;
      continue;
    }
    try {
      const { releases = [] } = (await context.desires.of(other)).services ?? {};
      if (
        releases.some(
          (wanted) => !wanted.service.disable && objectKey(wanted.ref) === objectKey(ref),
        )
      )
        return other;
    } catch (error) {
      if (!(error instanceof TemplateError)) throw error;
      if (recorded) return other;
    }
  }
  return undefined;
}
