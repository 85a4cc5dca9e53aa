import { hookTimeMs, OVERHEAD_MS } from '../../helm/order.ts';
import type { Site } from '../../helm/run.ts';
import type { MayAdopt } from '../../kube/takeover.ts';
import type { ObjectRef } from '../../resources/manifest.ts';
import { mayProceed, type PassContext } from '../context.ts';
import type { Services } from '../desires.ts';
import type { Source } from '../state.ts';
import type { ReleaseEntry } from './entries.ts';

/** One release's turn in a job. */
export interface Turn {
  context: PassContext;
  source: Source;
  services: Services;
  /** Updated in place. */
  entry: ReleaseEntry;
  /** Gathers what had drifted and was put right. */
  repaired: ObjectRef[];
  /** If the job has been told to adopt. */
  mayAdopt?: MayAdopt;
  /** Records the inventory as it is now. */
  checkpoint(): Promise<void>;
}

/** The invocation is too far gone, or the source has changed. The job goes on in the next pass. */
export class OutOfTime extends Error {
  override readonly name = 'OutOfTime';
}

export function siteOf({
  context: { helm, cluster },
  entry,
}: Pick<Turn, 'context' | 'entry'>): Site {
  return { helm, cluster, release: entry };
}

/** Helm starts only if it could run to its own deadline, after `runsBefore` short runs. */
export async function reserveTime(
  { context, source, entry }: Pick<Turn, 'context' | 'source' | 'entry'>,
  runsBefore = 0,
): Promise<void> {
  if (
    !(await mayProceed(
      context,
      source,
      hookTimeMs(entry.release.options) + (1 + runsBefore) * OVERHEAD_MS,
    ))
  )
    throw new OutOfTime();
}
