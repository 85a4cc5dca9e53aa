import { MANAGED_BY } from '../support/manifests.ts';

const CONFIG_MAPS = /^\/api\/v1\/namespaces\/default\/configmaps(?:\/(.+))?$/;
const ok = (body) => ({ code: 200, body });
const refusal = (code, message) => ({ code, body: { message } });

export const ownerOf = (object) => object?.metadata.labels?.[MANAGED_BY];

/** An API server for ConfigMaps, with the real one's rules for versions and preconditions. */
export class MemoryCluster {
  objects = new Map();
  /** By name, the data that Spaceport last wrote, whatever others have done since. */
  delivered = new Map();
  /** Tokens from before this are refused. */
  revokedAt = 0;
  #version = 1;

  constructor(name) {
    this.name = name;
  }

  /** A write by anyone. */
  put({ metadata, ...rest }) {
    const uid = this.objects.get(metadata.name)?.metadata.uid ?? `uid-${this.#version}`;
    const object = {
      ...rest,
      metadata: { ...metadata, uid, resourceVersion: String(++this.#version) },
    };
    this.objects.set(metadata.name, object);
    return object;
  }

  heldBy(source) {
    return [...this.objects.values()].filter((object) => ownerOf(object) === source);
  }

  /** `changing` is told of each write just before it is made, with the object as it is. */
  answer({ method, url: { pathname, searchParams }, body }, changing) {
    if (pathname === '/version') return ok({ gitVersion: 'v1.34.0' });
    if (pathname === '/api/v1')
      return ok({ resources: [{ name: 'configmaps', kind: 'ConfigMap', namespaced: true }] });
    if (pathname.endsWith('/kube-system')) return ok({ metadata: { uid: this.name } });
    const [matched, name] = CONFIG_MAPS.exec(pathname) ?? [];
    if (!name) return ok({ items: matched ? [...this.objects.values()].filter(ownerOf) : [] });

    const live = this.objects.get(name);
    if (!live && method !== 'PATCH') return refusal(404, 'not found');
    if (method === 'GET') return ok(live);
    const { uid, resourceVersion } =
      (method === 'DELETE' ? body.preconditions : body.metadata) ?? {};
    if (
      (uid && uid !== live?.metadata.uid) ||
      (live && resourceVersion && resourceVersion !== live.metadata.resourceVersion)
    )
      return refusal(409, 'the object has been modified');
    if (body.data?.invalid) return refusal(422, 'the object is invalid');
    if (searchParams.has('dryRun')) return ok(body);

    changing(method, name, live);
    this.delivered.set(name, body.data);
    return ok(method === 'DELETE' ? { deleted: this.objects.delete(name) } : this.put(body));
  }
}
