import {
  type Alarm,
  AlarmStatusWidget,
  Dashboard as Board,
  GraphWidget,
  type IMetric,
  type Metric,
} from 'aws-cdk-lib/aws-cloudwatch';
import { Construct } from 'constructs';
import { counter, type Watched } from './signals.ts';

const graph = (title: string, left: IMetric[]): GraphWidget =>
  new GraphWidget({ title, left, width: 8 });

function graphOfEach<T>(
  title: string,
  parts: Record<string, T>,
  metricOf: (part: T) => Metric,
): GraphWidget {
  return graph(
    title,
    Object.entries(parts).map(([label, part]) => metricOf(part).with({ label })),
  );
}

export class Dashboard extends Construct {
  constructor(
    scope: Construct,
    id: string,
    { queues, workers, api, table }: Watched,
    alarms: Alarm[],
  ) {
    super(scope, id);
    const throttles = ['ReadThrottleEvents', 'WriteThrottleEvents'].map((name) =>
      table.metric(name, { statistic: 'Sum' }),
    );
    new Board(this, 'Board', {
      widgets: [
        [new AlarmStatusWidget({ title: 'Alarms', alarms, width: 24, height: 4 })],
        [
          graph('Jobs', [counter('JobsSucceeded'), counter('JobsRejected'), counter('JobsFailed')]),
          graph('Clusters', [counter('ProbesFailed'), counter('DriftRepaired')]),
          graph('Trouble within', [
            counter('Errors'),
            counter('TasksRevived'),
            counter('MessagesRejected'),
          ]),
        ],
        [
          graphOfEach('Oldest message, seconds', queues, ({ queue }) =>
            queue.metricApproximateAgeOfOldestMessage(),
          ),
          graphOfEach('Failed invocations', workers, (worker) => worker.function.metricErrors()),
          graphOfEach('Throttled invocations', workers, (worker) =>
            worker.function.metricThrottles(),
          ),
        ],
        [
          graph('API requests', [
            api.metricCount({ statistic: 'Sum' }),
            api.metricClientError(),
            api.metricServerError(),
          ]),
          graph('Table capacity', [
            table.metricConsumedReadCapacityUnits(),
            table.metricConsumedWriteCapacityUnits(),
          ]),
          graph('Table throttling', throttles),
        ],
      ],
    });
  }
}
