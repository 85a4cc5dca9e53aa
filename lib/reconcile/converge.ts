import { type ApplyReport, applyAll } from '../kube/apply-all.ts';
import { distributionOwner } from '../kube/owner.ts';
import { prune } from '../kube/prune.ts';
import { letEditsSettle, mayProceed, type PassContext, prunePlan } from './context.ts';
import type { Job } from './job.ts';

/** Brings the cluster in line with one source's manifests: applies, and if all of it applied, prunes. */
export async function converge(
  context: PassContext,
  { source, desire, inventory = [] }: Job,
): Promise<ApplyReport> {
  const { cluster } = context;
  const [owner, wanted] = [distributionOwner(source.name), desire.objects];
  const proceed = (): Promise<boolean> => mayProceed(context, source);

  const report = await applyAll(cluster, inventory, {
    owner,
    wanted,
    parallel: source.parallel,
    proceed,
  });
  const inFull = report.finished && inventory.every(({ dropped, failure }) => dropped || !failure);
  if (!inFull || !inventory.some(({ dropped }) => dropped)) return report;

  await letEditsSettle(context, source);
  return {
    ...report,
    finished: await prune(cluster, inventory, { ...prunePlan(context, source, owner), wanted }),
  };
}
