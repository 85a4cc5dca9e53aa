import { BatchProcessor, EventType, processPartialResponse } from '@aws-lambda-powertools/batch';
import type { MiddyfiedHandler } from '@middy/core';
import type { SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import type * as z from 'zod';
import { fleet, lambda } from './runtime.ts';

type Handle<Message> = (message: Message, hasTime: (forMs?: number) => boolean) => Promise<void>;

/**
 * A handler for one queue. Messages are handled together and fail one by one. `hasTime` turns false
 * once less than `reserveMs` is left of the invocation.
 */
export function rawConsumer(
  reserveMs: number,
  handle: Handle<string>,
): MiddyfiedHandler<SQSEvent, SQSBatchResponse> {
  return lambda((event: SQSEvent, context) => {
    const hasTime = (forMs = 0): boolean => context.getRemainingTimeInMillis() > reserveMs + forMs;
    const run = async (body: string): Promise<void> => {
      try {
        await handle(body, hasTime);
      } catch (error) {
        fleet.telemetry.error('a message failed', error);
        throw error;
      }
    };
    // Equal hints in one batch need only one run.
    const runs = new Map(
      [...new Set(event.Records.map(({ body }) => body))].map((body) => [body, run(body)]),
    );
    const outcome = ({ body }: SQSRecord): Promise<void> | undefined => runs.get(body);
    return processPartialResponse(event, outcome, new BatchProcessor(EventType.SQS), {
      throwOnFullBatchFailure: false,
    });
  });
}

/** For the queues that Spaceport fills itself. */
export function consumer<Message>(
  schema: z.ZodType<Message>,
  reserveMs: number,
  handle: Handle<Message>,
): MiddyfiedHandler<SQSEvent, SQSBatchResponse> {
  return rawConsumer(reserveMs, (body, hasTime) => handle(schema.parse(JSON.parse(body)), hasTime));
}
