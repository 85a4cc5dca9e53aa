import * as z from 'zod';

const waveStatus = z.strictObject({
  name: z.string().describe('Its name.'),
  state: z.enum(['Waiting', 'Open', 'Passed']).describe('Whether the revision has reached it.'),
  spaces: z.int().describe('How many spaces it has.'),
  healthy: z.int().describe('How many of them are healthy on this revision.'),
  failed: z.int().describe('How many have failed.'),
});
export type WaveStatus = z.infer<typeof waveStatus>;

export const rolloutStatus = z.strictObject({
  phase: z
    .enum([
      'Progressing',
      'Soaking',
      'AwaitingApproval',
      'Paused',
      'Halted',
      'RollingBack',
      'RolledBack',
      'Undone',
      'Complete',
    ])
    .describe('Where it stands.'),
  revision: z.int().describe('The revision that spaces are to have.'),
  message: z
    .string()
    .describe('What it is waiting for, or what went wrong. Without waves, `Ready` says.'),
  gate: z.string().optional().describe('What needs approval: a wave, or `Deletion`.'),
  waves: z.array(waveStatus).optional().describe('The waves, while they are under way.'),
});
export type RolloutStatus = z.infer<typeof rolloutStatus>;

export interface RevisionReport {
  revision: number;
  time: string;
  author?: string;
  commit?: string;
  state: 'Current' | 'RollingOut' | 'Held' | 'Undone' | 'Superseded';
  note?: string;
}

/** What `GET /rollouts/{kind}/{name}` answers. */
export interface RolloutReport extends RolloutStatus {
  kind: string;
  name: string;
  group: string;
  paused: boolean;
  healthy: boolean;
  /** Why it is not healthy. */
  health: string;
  /** All that a held revision would delete. */
  deletions?: string[];
  history: RevisionReport[];
}

export interface Freeze {
  frozen: boolean;
  reason?: string;
  by?: string;
  since?: string;
  /** The ID of the export that is being imported. */
  importing?: string;
}
