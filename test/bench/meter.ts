import { sum } from './figures.ts';

const KB = 1024;

/**
 * Counts calls to the stand-ins. Capacity is worked out from the size of the JSON on the wire, which
 * is more than DynamoDB counts.
 */
export class Meter {
  /** By what is counted, as in `dynamodb PutItem`. */
  counts = new Map();

  constructor(aws) {
    aws.observers.add((service, request, replyBytes) => this.#note(service, request, replyBytes));
  }

  /** The sum of the counts whose names begin so. */
  of(prefix) {
    return sum(
      [...this.counts].filter(([name]) => name.startsWith(prefix)).map(([, count]) => count),
    );
  }

  reset() {
    this.counts.clear();
  }

  #add(name, amount = 1) {
    this.counts.set(name, (this.counts.get(name) ?? 0) + amount);
  }

  #note(service, { method, headers, body }, replyBytes) {
    const action = headers['x-amz-target']?.split('.').at(-1) ?? method;
    // These stand for Lambda's own polling, which the bill counts by the hour.
    if (action === 'ReceiveMessage') return;
    this.#add(`call ${service} ${action}`);
    if (action === 'SendMessageBatch') this.#add('message', JSON.parse(body).Entries.length);
    if (service !== 'dynamodb') return;

    const text = String(body);
    const keys = [...text.matchAll(/"[:]?pk":\{"S":"(kind#\w+|lease#\w+|\w+)/g)].map(
      ([, key]) => key,
    );
    const [key = 'due index'] = keys;
    if (action === 'BatchGetItem') this.#add(`read ${key}`, keys.length);
    else if (action === 'GetItem' || action === 'Query')
      this.#add(`read ${key}`, Math.ceil(replyBytes / (4 * KB)));
    else
      this.#add(`write ${key}`, Math.ceil((action === 'PutItem' ? body.length : replyBytes) / KB));
    if (/(Put|Update)Item/.test(action) && text.includes('dueAt')) this.#add('write due index', 2);
  }
}
