import { Connector } from '../lib/fleet/connector.ts';
import { probeSpaces } from '../lib/fleet/probe.ts';
import { messages } from '../lib/store/queues.ts';
import { createCloud } from './shared/cloud.ts';
import { consumer } from './shared/consumer.ts';
import { fleet, settings } from './shared/runtime.ts';

const connector = new Connector(fleet.store, createCloud(settings));

export const handler = consumer(messages.probe, 0, (message) =>
  probeSpaces(fleet, connector, message),
);
