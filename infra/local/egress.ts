import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Cleanup, closeOnCleanup, LOOPBACK } from './serve.ts';

/** The port, if a CONNECT target is on loopback. Names are refused without being resolved. */
export function loopbackPort(target: string): number | undefined {
  const [, port] = /^(?:127\.0\.0\.1|localhost):(\d{1,5})$/.exec(target) ?? [];
  return port && Number(port) < 65_536 ? Number(port) : undefined;
}

/**
 * An API server dials whatever a webhook or an APIService points at, and those addresses belong to
 * someone else's network. This sends all its outbound calls to a proxy that allows only loopback.
 * Returns the configuration for `--egress-selector-config-file`.
 */
export async function startEgressGuard(cleanup: Cleanup): Promise<object> {
  // Not under the run's own folder, since a socket's path may be only about 100 bytes long.
  const folder = await mkdtemp(join(tmpdir(), 'spaceport-'));
  cleanup.defer(() => rm(folder, { recursive: true, force: true }));
  const udsName = join(folder, 'egress.sock');

  const proxy = createServer().on('connect', (request, client) => {
    client.on('error', () => client.destroy());
    const port = loopbackPort(request.url ?? '');
    if (!port) {
      client.end('HTTP/1.1 403 Local clusters may only dial loopback\r\nContent-Length: 0\r\n\r\n');
      return;
    }
    const upstream = connect(port, LOOPBACK, () => {
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      client.pipe(upstream).pipe(client);
    });
    upstream.on('error', () => client.destroy());
    client.on('close', () => upstream.destroy());
  });
  closeOnCleanup(proxy, cleanup);
  await once(proxy.listen(udsName), 'listening');

  const connection = { proxyProtocol: 'HTTPConnect', transport: { uds: { udsName } } };
  return {
    apiVersion: 'apiserver.k8s.io/v1beta1',
    kind: 'EgressSelectorConfiguration',
    egressSelections: ['cluster', 'controlplane'].map((name) => ({ name, connection })),
  };
}
