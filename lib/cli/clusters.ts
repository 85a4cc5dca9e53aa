import { Argument, Command } from 'commander';
import type { Client } from '../client/client.ts';
import { type Space, spaceKind } from '../resources/space.ts';
import { manifestsAsYaml, outputOption, printRows } from './output.ts';
import {
  allGroupsOption,
  type Options,
  type Terminal,
  withClient,
  withTargetOptions,
} from './session.ts';

/** An ID is looked for in every group that the caller can see. */
async function find(client: Client, group: string, idOrName: string): Promise<Space> {
  const space =
    (await client.get(spaceKind, group, idOrName)) ??
    (await client.list(spaceKind)).find(({ metadata }) => metadata.uid === idOrName);
  if (!space)
    throw new Error(
      `no cluster has the ID "${idOrName}", nor that name in group "${group}"; \`spaceport clusters list\` shows them`,
    );
  return space;
}

export function clustersCommand(terminal: Terminal): Command {
  const list = withTargetOptions(
    new Command('list')
      .description('list clusters, with their IDs and how they are connected')
      .addOption(allGroupsOption())
      .addOption(outputOption()),
    ['spaceport clusters list -A'],
  ).action((options: Options) =>
    withClient(terminal, options, async (client, group) =>
      printRows(
        terminal,
        options.output,
        await client.list(spaceKind, options.allNamespaces ? undefined : group),
        [
          ['ID', ({ metadata }) => metadata.uid],
          ['Group', ({ metadata }) => metadata.namespace],
          ['Name', ({ metadata }) => metadata.name],
          ['Connection', ({ spec }) => spec.connection ?? 'Direct'],
          ['Status', ({ status }) => status.phase],
          ['Agent', ({ status }) => status.agentVersion?.slice(0, 12)],
        ],
        'There are no clusters.',
      ),
    ),
  );
  const manifests = withTargetOptions(
    new Command('manifests')
      .description("print the agent's manifests, in order to delete them")
      .argument('<id>', "the cluster's ID or name"),
    ['spaceport clusters manifests edge-1 | kubectl --context edge-1 delete -f -'],
  ).action((id: string, options: Options) =>
    withClient(terminal, options, async (client, group) =>
      terminal.out(manifestsAsYaml(await client.agentManifests(await find(client, group, id)))),
    ),
  );
  const change = withTargetOptions(
    new Command('switch')
      .description('change how a cluster is reached, and keep what is known of its objects')
      .argument('<id>', "the cluster's ID or name")
      .addArgument(new Argument('<connection>').choices(['agent', 'direct'])),
    ['spaceport clusters switch shop-eu agent'],
  ).action((id: string, to: string, options: Options) =>
    withClient(terminal, options, async (client, group) => {
      const { namespace, name } = (await find(client, group, id)).metadata;
      await client.patch(spaceKind, namespace, name, {
        spec: { connection: to === 'agent' ? 'Agent' : 'Direct' },
      });
      terminal.err(
        to === 'agent'
          ? `${name} is left to its agent. If it has none, install the operator, with a ClusterConnection of that name.`
          : `${name} is reached directly.`,
      );
    }),
  );
  return new Command('clusters')
    .description('list clusters, switch them to the agent and back, and remove the agent')
    .addHelpText('after', '\nExamples:\n  spaceport clusters list')
    .addCommand(list)
    .addCommand(manifests)
    .addCommand(change);
}
