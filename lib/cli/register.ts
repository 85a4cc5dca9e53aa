import { Command } from 'commander';
import type { Client } from '../client/client.ts';
import { awaitActive } from '../client/wait.ts';
import { cloudAccountKind } from '../resources/cloud-account.ts';
import { type Labels, labels as labelsSchema, plainName } from '../resources/meta.ts';
import { causesOf, describeCauses } from '../resources/schema.ts';
import { type ClusterRef, spaceKind } from '../resources/space.ts';
import {
  collect,
  type TargetOptions,
  type Terminal,
  timeoutOption,
  withClient,
  withTargetOptions,
} from './session.ts';

interface RegisterOptions extends TargetOptions {
  account?: string;
  region?: string;
  name?: string;
  label?: string[];
  wait?: boolean;
  timeout: number;
}

function parseLabels(given: string[]): Labels {
  const pairs = given
    .flatMap((list) => list.split(','))
    .map((pair) => {
      const [, key, value] = /^([^=]+)=(.*)$/.exec(pair) ?? [];
      if (key === undefined) throw new Error(`--label ${pair}: expected key=value`);
      return [key, value];
    });
  const { data, error } = labelsSchema.safeParse(Object.fromEntries(pairs));
  if (error) throw new Error(`--label ${describeCauses(causesOf(error))}`);
  return data;
}

function theOnly(choices: string[], option: string): string {
  const [only, ...others] = choices;
  if (only && others.length === 0) return only;
  throw new Error(`say which with ${option}: ${choices.join(', ')}`);
}

async function locate(
  client: Client,
  clusterName: string,
  { account, region }: RegisterOptions,
): Promise<ClusterRef> {
  if (account && region) return { accountID: account, region, clusterName };
  const accounts = await client.list(cloudAccountKind);
  if (accounts.length === 0)
    throw new Error('there is no cloud account yet; create a CloudAccount first');
  const accountID =
    account ??
    theOnly(
      accounts.map(({ metadata }) => metadata.name),
      '--account',
    );
  const found = accounts.find(({ metadata }) => metadata.name === accountID);
  if (!found)
    throw new Error(
      `there is no cloud account "${accountID}"; kubectl get cloudaccounts lists them`,
    );
  return { accountID, region: region ?? theOnly(found.spec.aws.regions, '--region'), clusterName };
}

async function register(
  clusterName: string,
  options: RegisterOptions,
  terminal: Terminal,
): Promise<void> {
  // Checked first, so that a typing mistake does not leave a grant behind.
  const labels = parseLabels(options.label ?? []);
  const { error } = plainName.optional().safeParse(options.name);
  if (error) throw new Error(`--name ${describeCauses(causesOf(error))}`);

  await withClient(terminal, options, async (client, group) => {
    const cluster = await locate(client, clusterName, options);
    await client.grant(cluster);
    terminal.err(`Access to ${clusterName} in ${cluster.region} is granted`);
    const space = await client.promote(cluster, { name: options.name, group, labels });
    const { name, labels: has = {} } = space.metadata;
    if (Object.entries(labels).some(([key, value]) => has[key] !== value)) {
      await client.patch(spaceKind, group, name, { metadata: { labels } });
    }
    terminal.out(`space/${name} registered`);
    if (!options.wait) return;
    const { status } = await awaitActive(client, space, options.timeout);
    terminal.out(`space/${name} is Active, on Kubernetes ${status.version}`);
  });
}

export function registerCommand(terminal: Terminal): Command {
  const command = new Command('register')
    .summary('register an EKS cluster as a space')
    .description(
      'Grant Spaceport access to an EKS cluster, and promote it to a space. Safe to repeat.',
    )
    .argument('<cluster>', "the cluster's name in EKS")
    .option('--account <name>', 'the CloudAccount (default: the only one)')
    .option('--region <region>', "the cluster's region (default: the account's only one)")
    .option('--name <name>', "the space's name (default: the cluster's)")
    .option('--label <key=value>', 'a label for selectors; can be repeated', collect)
    .option('--wait', 'exit 0 only once the space is Active')
    .addOption(timeoutOption('4m'));
  return withTargetOptions(command)
    .addHelpText(
      'after',
      '\nExample:\n  spaceport register shop-eu --account production --region eu-west-1 --label env=prod --wait',
    )
    .action((cluster: string, options: RegisterOptions) => register(cluster, options, terminal));
}
