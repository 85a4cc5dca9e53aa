import { TemplateError } from '../../helm/render.ts';
import { redactorOf } from '../../helm/run.ts';
import { Unreachable } from '../../kube/errors.ts';
import { Rehearsal } from '../../kube/rehearsal.ts';
import { clip } from '../../resources/limits.ts';
import { displayName, objectKey } from '../../resources/manifest.ts';
import { boundedEffects, type Effect, type Outcome } from '../../resources/plan.ts';
import type { PassContext } from '../context.ts';
import { converge } from '../converge.ts';
import { inDependencyOrder } from '../dependencies.ts';
import { Desires } from '../desires.ts';
import { Job } from '../job.ts';
import { open, type PassOptions } from '../pass.ts';
import type { SpaceState } from '../state.ts';
import { Watcher } from '../watcher.ts';
import { type Finding, findingFor, findingsIn } from './effects.ts';
import { type Preview, ProposedState } from './proposed-state.ts';
import { previewReleases } from './releases.ts';

async function previewObjects(
  context: PassContext,
  cluster: Rehearsal,
  job: Job,
): Promise<Finding[]> {
  const keptBefore = new Set(
    (await context.state.inventory(job.source)).filter(({ kept }) => kept).map(objectKey),
  );
  if (!(await converge(context, job)).finished)
    throw new Unreachable('Timeout', 'there was no time to try every object');
  const redact = redactorOf(
    [],
    job.desire.objects.map(({ body }) => body),
  );
  const obstacles = (job.inventory ?? []).flatMap((entry): Finding[] => {
    if (entry.failure) return [findingFor(entry, entry.failure)];
    return entry.kept && !keptBefore.has(objectKey(entry))
      ? [{ action: 'keep', object: displayName(entry), message: entry.kept.why }]
      : [];
  });
  return [...findingsIn(cluster.takeDeeds(), redact), ...obstacles];
}

/** What proposals would do on one space. It writes nothing, to the cluster or to the registry. */
export async function runPreview(
  real: SpaceState,
  { proposals, adopt, guarded }: Preview,
  options: Pick<PassOptions, 'helm' | 'timing' | 'hasTime'>,
): Promise<Outcome> {
  const state = new ProposedState(real, await real.read(), proposals);
  const { space, sources } = await state.read();
  const recorded = await state.progress(sources);
  using cleanup = new DisposableStack();
  try {
    const cluster = cleanup.adopt(new Rehearsal(await open(state, space, options.timing)), (held) =>
      held.close(),
    );
    const desires = new Desires(state, options.helm, cluster.server);
    const context = {
      ...options,
      state,
      cluster,
      desires,
      watcher: new Watcher(state),
      requeue: async () => {},
    };
    const jobs = proposals
      .filter(({ source }) => source.goal !== 'None')
      .map(({ source }) => new Job(state, source, space, 'start', recorded.get(source.uid)));
    const effects: Effect[] = [];
    for (const job of inDependencyOrder(jobs)) {
      const { uid, kind, name, services } = job.source;
      const source = `${kind}/${name}`;
      const { formerValues = [] } = proposals.find((proposal) => proposal.source.uid === uid) ?? {};
      job.progress.adopt = adopt || undefined;
      try {
        await job.prepare(desires);
        const findings = await (services
          ? previewReleases({ context, cluster, guarded, formerValues }, job)
          : previewObjects(context, cluster, job));
        effects.push(...findings.map((finding) => ({ source, ...finding })));
      } catch (error) {
        if (!(error instanceof TemplateError)) throw error;
        effects.push({ source, action: 'refuse', object: source, message: clip(error.message) });
      }
    }
    return { effects: boundedEffects(effects) };
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    return { effects: [], unknown: clip(error.message) };
  }
}
