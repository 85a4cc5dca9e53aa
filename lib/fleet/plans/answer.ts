import type { PassOptions } from '../../reconcile/pass.ts';
import { runPreview } from '../../reconcile/preview/preview.ts';
import type { Preview, Proposal } from '../../reconcile/preview/proposed-state.ts';
import { type SpaceState, Superseded } from '../../reconcile/state.ts';
import { bundleIn, type ValuesLayer } from '../../resources/bundle.ts';
import { uidOf } from '../../resources/meta.ts';
import type { Outcome } from '../../resources/plan.ts';
import type { Space } from '../../resources/space.ts';
import type { Plan } from '../../store/plans.ts';
import { objectsOf, removalsOf } from '../contents.ts';
import type { Fleet } from '../fleet.ts';
import { askOf, findSource, type StoredSource, withSurroundings } from '../sources.ts';

async function layersOf(
  { store }: Fleet,
  source: StoredSource | undefined,
): Promise<ValuesLayer[]> {
  if (!source?.resource.spec.services) return [];
  const { list } = bundleIn((await store.resources.revision(source)).content);
  return list.services.flatMap(({ values }) => values);
}

/** One space's share of a plan, or its answer if the cluster need not be asked. */
export async function previewFor(
  fleet: Fleet,
  plan: Plan | undefined,
  space: Space,
): Promise<Preview | Outcome> {
  if (!plan?.scope) return { effects: [], unknown: 'the plan has expired' };
  const { scope, adopt, guarded, group, drafts } = plan;
  const proposals: Proposal[] = [];
  for (const draft of scope.proposed) {
    const origin = await withSurroundings(fleet, draft);
    const source = askOf(fleet, origin, space);
    const applies = source.goal === 'Apply';
    const current = await findSource(fleet, group, source.kind, source.name);
    const hasIt = current !== undefined && askOf(fleet, current, space).goal === 'Apply';
    if (!applies && !hasIt) continue;
    const had = hasIt ? await layersOf(fleet, current) : [];
    const isKnown = ({ from, text, secret }: ValuesLayer): boolean =>
      !secret ||
      had.some((layer) => layer.text === text) ||
      drafts.some(
        ({ resource, item }) =>
          resource.kind === 'Secret' &&
          from.startsWith(`Secret "${resource.metadata.name}"`) &&
          item.revision?.includes(plan.id),
      );
    if (guarded && applies && !(await layersOf(fleet, origin)).every(isKnown))
      return {
        effects: [],
        unknown: `${source.name} would bring it values from a Secret for the first time, which only an admin can preview`,
      };

    const { content, salt } = await fleet.store.resources.revision(origin);
    const { list } = bundleIn(content);
    proposals.push({
      source,
      wanted: applies ? await objectsOf(fleet, origin) : [],
      removals: source.goal === 'None' ? [] : await removalsOf(fleet, origin, source.goal),
      // A space gets no values of a list that is not for it.
      services: source.services && {
        salt,
        list: applies ? list : { ...list, deployment: undefined, services: [] },
      },
      formerValues: had.filter(({ secret }) => !secret),
    });
  }
  return { proposals, adopt, guarded };
}

export function recordAnswer(
  { store }: Fleet,
  id: string,
  space: Space,
  outcome: Outcome,
): Promise<void> {
  return store.plans.answer(id, { uid: uidOf(space), name: space.metadata.name }, outcome);
}

/** Answers every plan that is waiting for a space. One that fails does not hold up the space's real work. */
export async function answerPlans(
  fleet: Fleet,
  space: Space,
  state: SpaceState,
  options: Pick<PassOptions, 'helm' | 'timing' | 'hasTime'>,
): Promise<void> {
  const { plans } = fleet.store;
  const answer = async (id: string): Promise<Outcome> => {
    const preview = await previewFor(fleet, await plans.get(id), space);
    return 'effects' in preview ? preview : runPreview(state, preview, options);
  };
  for (const id of await plans.askedOf(uidOf(space))) {
    const outcome = await answer(id).catch((error: unknown) => {
      if (error instanceof Superseded) throw error;
      fleet.telemetry.error('a plan failed', error);
      return { effects: [], unknown: "Spaceport failed; its apply function's log has the cause" };
    });
    await recordAnswer(fleet, id, space, outcome);
  }
}
