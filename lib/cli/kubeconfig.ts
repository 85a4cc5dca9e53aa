import { existsSync } from 'node:fs';
import { mkdir, readFile, realpath, rename, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { Command } from 'commander';
import { dump } from 'js-yaml';
import { awsRegion } from '../resources/cloud-account.ts';
import { DocumentError, parseDocuments } from '../resources/documents.ts';
import { isObject, type JsonObject, valueAt } from '../resources/json.ts';
import type { Terminal } from './session.ts';

interface KubeconfigOptions {
  endpoint: string;
  installation: string;
  region: string;
  profile?: string;
  role?: string;
  certificateAuthority?: string;
  context: string;
  kubeconfig?: string;
  print?: boolean;
}

/** The entry for each of a kubeconfig's three lists. They hold a command, and no credential. */
async function entriesFor(options: KubeconfigOptions): Promise<Record<string, JsonObject>> {
  const {
    endpoint,
    installation,
    region,
    profile,
    role,
    certificateAuthority,
    context: name,
  } = options;
  if (URL.parse(endpoint)?.protocol !== 'https:')
    throw new Error('--endpoint must be an https:// URL');
  if (!awsRegion.safeParse(region).success)
    throw new Error('--region must be an AWS region, such as eu-west-1');
  const exec = {
    apiVersion: 'client.authentication.k8s.io/v1beta1',
    command: 'aws',
    args: [
      ...[
        'eks',
        'get-token',
        '--cluster-name',
        installation,
        '--region',
        region,
        '--output',
        'json',
      ],
      ...(role ? ['--role-arn', role] : []),
    ],
    ...(profile && { env: [{ name: 'AWS_PROFILE', value: profile }] }),
    installHint:
      'Spaceport signs you in through the AWS CLI. Install it, and put `aws` on your PATH.',
  };
  const trust = certificateAuthority && {
    'certificate-authority-data': await readFile(certificateAuthority, 'base64'),
  };
  return {
    clusters: { name, cluster: { server: endpoint.replace(/\/+$/, ''), ...trust } },
    users: { name, user: { exec } },
    contexts: { name, context: { cluster: name, user: name } },
  };
}

function merge(config: JsonObject, entries: Record<string, JsonObject>, name: string): string {
  const lists = Object.entries(entries).map(([list, entry]) => {
    const others = (Array.isArray(config[list]) ? config[list] : []).filter(
      (old) => valueAt(old, 'name') !== name,
    );
    return [list, [...others, entry]];
  });
  const merged = {
    apiVersion: 'v1',
    kind: 'Config',
    ...config,
    ...Object.fromEntries(lists),
    'current-context': name,
  };
  return dump(merged, { lineWidth: -1 });
}

async function readConfig(path: string): Promise<JsonObject> {
  if (!existsSync(path)) return {};
  try {
    const [{ value } = { value: {} }, ...more] = parseDocuments(await readFile(path));
    if (isObject(value) && (value.kind ?? 'Config') === 'Config' && more.length === 0) return value;
    throw new Error(`${path} is not a kubeconfig, and was left as it is`);
  } catch (error) {
    if (!(error instanceof DocumentError)) throw error;
    throw new Error(`${path}:${error.line}: ${error.message}; the file was left as it is`);
  }
}

async function writeKubeconfig(options: KubeconfigOptions, terminal: Terminal): Promise<void> {
  const entries = await entriesFor(options);
  if (options.print) return terminal.out(merge({}, entries, options.context).trimEnd());

  const { kubeconfigPaths } = await import('../client/kubeconfig.ts');
  const [given] = kubeconfigPaths(options.kubeconfig, terminal.env);
  const path = existsSync(given) ? await realpath(given) : given;
  const text = merge(await readConfig(path), entries, options.context);
  await mkdir(dirname(path), { recursive: true });
  // The file holds the user's other clusters too, so it is never seen half written.
  await writeFile(`${path}.${process.pid}`, text, { mode: 0o600 });
  await rename(`${path}.${process.pid}`, path);
  terminal.out(`Context "${options.context}" is now the current one in ${given}`);
}

export function kubeconfigCommand(terminal: Terminal): Command {
  return new Command('kubeconfig')
    .summary('point kubectl at an installation')
    .description(
      "Add an installation to your kubeconfig. The stack's KubeconfigCommand output is this command, filled in.",
    )
    .requiredOption('--endpoint <url>', "the installation's endpoint")
    .requiredOption('--installation <id>', "the installation's ID")
    .requiredOption('--region <region>', 'the AWS region that it runs in')
    .option('--profile <name>', 'the AWS profile to sign in with')
    .option('--role <arn>', 'an IAM role to assume first')
    .option('--certificate-authority <file>', 'certificates to trust for the endpoint')
    .option('--context <name>', 'the name of the context', 'spaceport')
    .option('--kubeconfig <file>', 'the file to update (default: $KUBECONFIG, or ~/.kube/config)')
    .option('--print', 'print a kubeconfig and write nothing')
    .action((options: KubeconfigOptions) => writeKubeconfig(options, terminal));
}
