import { tick } from '../lib/fleet/schedule.ts';
import { fleet, lambda, settings } from './shared/runtime.ts';

export const handler = lambda(async ({ time }: { time: string }) => {
  // The scheduled time, not the present: a tick that is delivered twice is still one tick.
  const scheduledAt = Date.parse(time);
  if (Number.isNaN(scheduledAt)) throw new Error('the event has no scheduled time');
  await tick(fleet, scheduledAt, settings.SPACEPORT_DRIFT_EVERY);
});
