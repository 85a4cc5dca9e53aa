import { Command, Option } from 'commander';
import type { Client } from '../client/client.ts';
import { awaitTeardown } from '../client/wait.ts';
import { hasCode } from '../kube/errors.ts';
import type { SourceObjects } from '../resources/binding.ts';
import { distributionKind } from '../resources/distribution.ts';
import { type Space, spaceKind } from '../resources/space.ts';
import { type Columns, outputOption, printRows } from './output.ts';
import {
  type Options,
  type Terminal,
  timeoutOption,
  UsageError,
  withClient,
  withTargetOptions,
} from './session.ts';

interface TeardownOptions extends Options {
  source?: string;
  all?: boolean;
  yes?: boolean;
  undo?: boolean;
  timeout: number;
}

type Teardown = Space['spec']['teardown'];
type Row = SourceObjects['objects'][number] & { source: string };

const COLUMNS: Columns<Row> = [
  ['Source', (row) => row.source],
  ['Object', ({ kind, namespace, name }) => [kind, namespace, name].filter(Boolean).join('/')],
  ['Will be', (row) => (row.protected ? 'kept' : 'deleted')],
];

/** As a merge patch, in which null removes. */
function nextTeardown(now: Teardown, { source, undo }: TeardownOptions): object | null {
  if (!source) return undo ? null : { all: true };
  if (undo && now?.all)
    throw new Error('every source is torn down on this space; undo that with --all');
  const others = (now?.sources ?? []).filter((name) => name !== source);
  const sources = undo ? others : [...others, source];
  return sources.length > 0 ? { sources } : null;
}

async function mark(
  client: Client,
  group: string,
  name: string,
  options: TeardownOptions,
): Promise<void> {
  for (let races = 0; ; races++) {
    const space = await client.get(spaceKind, group, name);
    if (!space) throw new Error(`group "${group}" has no space "${name}"`);
    const patch = {
      metadata: { resourceVersion: space.metadata.resourceVersion },
      spec: { teardown: nextTeardown(space.spec.teardown, options) },
    };
    try {
      await client.patch(spaceKind, group, name, patch);
      return;
    } catch (error) {
      if (!hasCode(error, 409) || races === 5) throw error;
    }
  }
}

async function tearDown(
  client: Client,
  group: string,
  name: string,
  options: TeardownOptions,
  terminal: Terminal,
): Promise<void> {
  const { source } = options;
  const listed = await client.rest<SourceObjects>(`/spaces/${encodeURIComponent(name)}/objects`, {
    group,
  });
  if (
    source &&
    !listed.some((each) => each.source === source) &&
    !(await client.summary(distributionKind, group, source))
  ) {
    throw new Error(
      `group "${group}" has no distribution "${source}", and no other source of that name is on ${name}`,
    );
  }
  const rows = listed
    .filter((each) => each.source === (source ?? each.source))
    .flatMap((each) => each.objects.map((object) => ({ source: each.source, ...object })));
  const sheltering = new Set(
    listed.flatMap(({ objects }) =>
      objects.filter((object) => object.protected).map(({ namespace }) => namespace),
    ),
  );
  for (const row of rows) row.protected ||= row.kind === 'Namespace' && sheltering.has(row.name);
  printRows(terminal, options.output, rows, COLUMNS, `Nothing has been put on ${name}.`);
  if (rows.some((row) => row.kind === 'Namespace' && !row.protected))
    terminal.err('Deleting a Namespace deletes everything in it.');
  if (
    !options.yes &&
    !(await terminal.confirm(`Delete these from ${name}, and keep them off it?`))
  ) {
    throw new Error('nothing was changed; to go ahead without being asked, add --yes');
  }

  await mark(client, group, name, options);
  const jobs = await awaitTeardown(client, { group, space: name, source }, options.timeout);
  for (const job of jobs) if (job.message) terminal.err(`${job.source.name}: ${job.message}`);
  terminal.err(
    `Torn down. \`spaceport teardown ${name} ${source ? `--source ${source}` : '--all'} --undo\` lets it come back.`,
  );
}

export function teardownCommand(terminal: Terminal): Command {
  const command = new Command('teardown')
    .description('delete what sources put on a space, and keep it from coming back')
    .argument('<space>', 'the name of the space')
    .addOption(
      new Option('--source <name>', 'what the source of this name put there').conflicts('all'),
    )
    .option('--all', 'what every source put there')
    .option('--yes', 'do not ask')
    .option('--undo', 'let it come back')
    .addOption(timeoutOption('10m'))
    .addOption(outputOption());
  return withTargetOptions(command, [
    'spaceport teardown shop-eu --source monitoring',
    'spaceport teardown shop-eu --all --yes',
  ]).action((name: string, options: TeardownOptions) => {
    if (!options.source && !options.all)
      throw new UsageError('say what to tear down, with --source or --all');
    return withClient(terminal, options, async (client, group) => {
      if (!options.undo) return tearDown(client, group, name, options, terminal);
      await mark(client, group, name, options);
      terminal.err(`${options.source ?? 'Every source'} may come back to ${name}.`);
    });
  });
}
