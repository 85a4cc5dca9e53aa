import * as z from 'zod';
import { cursorOf, deploymentOfJob, jobOf, retryJob, scanDeployments } from '../fleet/jobs.ts';
import { type Job, jobState } from '../resources/binding.ts';
import { dottedName, plainName } from '../resources/meta.ts';
import { checked } from './body.ts';
import type { ApiReply, Call, Route } from './call.ts';
import { resumeAfter, takePage } from './paging.ts';

const filters = z.object({
  group: plainName.optional(),
  source: dottedName.optional(),
  space: plainName.optional(),
  state: jobState.optional(),
});

async function* matchingJobs({
  fleet,
  request: { query },
}: Call): AsyncGenerator<{ cursor: string; job: Job }> {
  const { group, source, space, state } = checked(filters, Object.fromEntries(query));
  for await (const deployment of scanDeployments(fleet, {
    group,
    source,
    after: resumeAfter(query),
  })) {
    const job = jobOf(deployment);
    if ((space ?? job.space) === job.space && (state ?? job.state) === job.state) {
      yield { cursor: cursorOf(deployment), job };
    }
  }
}

async function listJobs(call: Call): Promise<ApiReply> {
  const { items, next } = await takePage(matchingJobs(call), call.request.query, ({ job }) => job);
  return { body: { items, metadata: { continue: next } } };
}

export const jobRoutes: Route[] = [
  { method: 'GET', path: '/jobs', handle: listJobs },
  {
    method: 'GET',
    path: '/jobs/{id}',
    handle: async ({ fleet, params }) => ({
      body: jobOf(await deploymentOfJob(fleet, params.id ?? '')),
    }),
  },
  {
    method: 'POST',
    path: '/jobs/{id}/retry',
    handle: async ({ fleet, params }) => ({
      status: 202,
      body: await retryJob(fleet, params.id ?? ''),
    }),
  },
];
