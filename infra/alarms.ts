import { Duration } from 'aws-cdk-lib';
import type { HttpApi } from 'aws-cdk-lib/aws-apigatewayv2';
import { ComparisonOperator, type Metric, TreatMissingData } from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import { Construct } from 'constructs';
import type { FunctionName, InboxName } from './topology.ts';
import type { WorkQueue } from './work-queue.ts';
import type { Worker } from './worker.ts';

export interface AlarmsProps {
  queues: Partial<Record<InboxName, WorkQueue>>;
  workers: Record<FunctionName, Worker>;
  api: HttpApi;
  topic: ITopic | undefined;
}

export class Alarms extends Construct {
  constructor(scope: Construct, id: string, { queues, workers, api, topic }: AlarmsProps) {
    super(scope, id);
    const onAny = (
      name: string,
      metric: Metric,
      evaluationPeriods: number,
      alarmDescription: string,
    ): void => {
      const alarm = metric.with({ period: Duration.minutes(5) }).createAlarm(this, name, {
        alarmDescription,
        threshold: 0,
        comparisonOperator: ComparisonOperator.GREATER_THAN_THRESHOLD,
        evaluationPeriods,
        treatMissingData: TreatMissingData.NOT_BREACHING,
      });
      if (topic) alarm.addAlarmAction(new SnsAction(topic));
    };

    for (const [name, queue] of Object.entries(queues)) {
      const waiting = queue.deadLetters.metricApproximateNumberOfMessagesVisible();
      onAny(
        `${name}DeadLetters`,
        waiting,
        1,
        `Spaceport's ${name} function kept failing on a message. Its log has the cause.`,
      );
    }
    onAny(
      'ScheduleErrors',
      workers.schedule.function.metricErrors(),
      2,
      "Spaceport's schedule is failing, so spaces are not being probed.",
    );
    onAny(
      'ApiErrors',
      api.metricServerError(),
      2,
      "Spaceport's API has been answering with server errors for ten minutes.",
    );
  }
}
