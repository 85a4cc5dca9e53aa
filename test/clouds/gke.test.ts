import { expect, it } from 'vitest';
import { endpointOfGke } from '../../lib/clouds/gke.ts';

const cluster = (endpoint, dnsEndpointConfig) => ({
  status: 'RUNNING',
  endpoint,
  masterAuth: { clusterCaCertificate: btoa('pem') },
  controlPlaneEndpointsConfig: { dnsEndpointConfig },
});

it.each([
  [cluster('192.0.2.1', { endpoint: 'a.gke.example' }), { server: 'https://192.0.2.1', ca: 'pem' }],
  [
    cluster('192.0.2.1', { endpoint: 'a.gke.example', allowExternalTraffic: true }),
    { server: 'https://a.gke.example' },
  ],
  [cluster('a.gke.example', { endpoint: 'a.gke.example' }), { server: 'https://a.gke.example' }],
])("trusts the cluster's own authority only for its IP endpoint", (given, endpoint) => {
  expect(endpointOfGke(given)).toEqual(endpoint);
});
