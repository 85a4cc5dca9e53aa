import { without } from './json.ts';
import { type Labels, labels as labelsSchema, type ObjectMeta } from './meta.ts';

/** On a space: the labels that it has from its ClusterDeployment, as JSON. */
const LENT = 'spaceport.dev/cluster-labels';

function lentTo({ annotations }: ObjectMeta): Labels {
  try {
    return labelsSchema.parse(JSON.parse(annotations?.[LENT] ?? '{}'));
  } catch {
    // Someone edited it. Taking the labels for the space's own removes none.
    return {};
  }
}

const unlessEmpty = (map: Labels): Labels | undefined =>
  Object.keys(map).length > 0 ? map : undefined;

/** A space's metadata with a ClusterDeployment's labels. One that someone gave the space itself stays. */
export function withClusterLabels(metadata: ObjectMeta, given: Labels): ObjectMeta {
  const before = lentTo(metadata);
  const own = Object.fromEntries(
    Object.entries(metadata.labels ?? {}).filter(([key, value]) => before[key] !== value),
  );
  const lent = unlessEmpty(without(given, ...Object.keys(own)));
  return {
    ...metadata,
    labels: unlessEmpty({ ...lent, ...own }),
    annotations: unlessEmpty({
      ...without(metadata.annotations ?? {}, LENT),
      ...(lent && { [LENT]: JSON.stringify(lent) }),
    }),
  };
}
