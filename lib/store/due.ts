import { crc32 } from 'node:zlib';
import type { Table } from './table.ts';

/** Work for one function: planning a group, a pass on a space (`group/name`), or resolving. */
export interface Task {
  queue: 'plan' | 'apply' | 'resolve';
  key: string;
}

/** The key for what belongs to no group. */
export const FLEET_WIDE = '*';

/** Spreads the index's writes over partitions. Lowering it would strand marks. */
const SHARDS = 8;

export interface DueMark {
  dueShard?: string;
  dueTask?: string;
  dueAt?: number;
}

export function taskId({ queue, key }: Task): string {
  return `${queue}:${key}`;
}

/** Goes on the very item whose write creates the work, so that neither exists without the other. */
export function dueMark(task: Task, at: number = Date.now()): Required<DueMark> {
  const dueTask = taskId(task);
  return { dueShard: String(crc32(dueTask) % SHARDS), dueTask, dueAt: at };
}

export const NOT_DUE: DueMark = { dueShard: undefined, dueTask: undefined, dueAt: undefined };

export async function overdueTasks(table: Table, before: number): Promise<Task[]> {
  const shards = await Promise.all(
    Array.from({ length: SHARDS }, (_, shard) =>
      Array.fromAsync(table.queryDue<Required<DueMark>>(String(shard), before)),
    ),
  );
  return [...new Set(shards.flat().map(({ dueTask }) => dueTask))].map((id) => {
    const [queue, key] = id.split(':');
    return { queue, key } as Task;
  });
}
