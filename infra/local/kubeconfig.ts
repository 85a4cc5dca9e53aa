import { dump } from 'js-yaml';

/** A context, with a cluster and a user of the same name. */
export interface ContextEntry {
  name: string;
  cluster: object;
  user: object;
}

export function trusting(server: string, ca: string): object {
  return { server, 'certificate-authority-data': Buffer.from(ca).toString('base64') };
}

/** The first context is the current one. */
export function kubeconfigOf(entries: ContextEntry[]): string {
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': entries[0]?.name,
    clusters: entries.map(({ name, cluster }) => ({ name, cluster })),
    users: entries.map(({ name, user }) => ({ name, user })),
    contexts: entries.map(({ name }) => ({ name, context: { cluster: name, user: name } })),
  };
  return dump(config, { lineWidth: -1, noRefs: true, skipInvalid: true });
}
