import { Duration } from 'aws-cdk-lib';
import type { HttpApi } from 'aws-cdk-lib/aws-apigatewayv2';
import { Metric } from 'aws-cdk-lib/aws-cloudwatch';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { Metric as Counter } from '../lib/fleet/fleet.ts';
import type { FunctionName, InboxName } from './topology.ts';
import type { WorkQueue } from './work-queue.ts';
import type { Worker } from './worker.ts';

/** What the alarms and the dashboard watch. */
export interface Watched {
  queues: Partial<Record<InboxName, WorkQueue>>;
  workers: Record<FunctionName, Worker>;
  api: HttpApi;
  table: ITable;
}

/** Summed over the installations of an account and region. */
export function counter(metricName: Counter): Metric {
  return new Metric({
    namespace: 'Spaceport',
    metricName,
    dimensionsMap: { service: 'spaceport' },
    statistic: 'Sum',
    period: Duration.minutes(5),
  });
}
