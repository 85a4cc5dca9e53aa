import { answer, question } from '../lib/fleet/inspect.ts';
import { createCloud } from './shared/cloud.ts';
import { fleet, lambda, settings } from './shared/runtime.ts';

const cloud = createCloud(settings);

export const handler = lambda((event: unknown) =>
  answer(fleet.store, cloud, question.parse(event)),
);
