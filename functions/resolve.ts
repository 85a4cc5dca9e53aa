import { lookup } from 'node:dns/promises';
import { ECRClient } from '@aws-sdk/client-ecr';
import { Ecr } from '../lib/clouds/ecr.ts';
import { resolve } from '../lib/fleet/services/resolve.ts';
import { messages } from '../lib/store/queues.ts';
import { clientConfig } from './shared/aws.ts';
import { consumer } from './shared/consumer.ts';
import { fleet, settings } from './shared/runtime.ts';
import { readResolveSettings } from './shared/settings.ts';

/** Enough for one more chart from a slow registry. */
const RESERVE_MS = 240_000;

const reach = {
  network: {
    allowed: readResolveSettings().SPACEPORT_CHART_NETWORKS,
    lookup: (host: string) => lookup(host, { all: true }),
  },
  ecr: new Ecr((region) => new ECRClient({ ...clientConfig(settings), region })),
};

export const handler = consumer(messages.resolve, RESERVE_MS, ({ key }, hasTime) =>
  resolve(fleet, reach, key, hasTime),
);
