import { distributionKind } from '../resources/distribution.ts';
import type { Kind } from '../resources/kind.ts';
import { ownerKinds } from '../resources/service-owner.ts';
import { UsageError } from './session.ts';

export const SOURCE_ARGUMENT = 'a distribution, or kind/name as for kubectl';

/** Reads `web`, `rd/web` or `multiclusterservice/ingress`. */
export function sourceFrom(text: string): { kind: Kind; name: string } {
  const [name = '', given = 'rd', more] = text.split('/').reverse();
  const kinds: Kind[] = [distributionKind, ...ownerKinds];
  const kind = kinds.find((each) =>
    [each.kind.toLowerCase(), each.plural, ...(each.shortNames ?? [])].includes(
      given.toLowerCase(),
    ),
  );
  if (!kind || !name || more !== undefined)
    throw new UsageError(
      `"${text}" is not a distribution's name, nor rd/NAME, clusterd/NAME or mcs/NAME`,
    );
  return { kind, name };
}
