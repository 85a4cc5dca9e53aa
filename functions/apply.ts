import { applySpace } from '../lib/fleet/apply.ts';
import { Connector } from '../lib/fleet/connector.ts';
import { messages } from '../lib/store/queues.ts';
import { createCloud } from './shared/cloud.ts';
import { consumer } from './shared/consumer.ts';
import { fleet, settings } from './shared/runtime.ts';

/** Enough for the slowest object's requests, and then for recording where the pass got to. */
const RESERVE_MS = 120_000;

const connector = new Connector(fleet.store, createCloud(settings));

export const handler = consumer(messages.apply, RESERVE_MS, ({ key }, hasTime) =>
  applySpace(fleet, connector, key, hasTime),
);
