import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Client } from '../client/client.ts';
import type { Environment } from '../client/kubeconfig.ts';
import { DEFAULT_GROUP } from '../resources/meta.ts';

/** The process that the CLI runs in. */
export interface Terminal {
  env: Environment;
  stdin: AsyncIterable<Buffer>;
  /** Results. */
  out(line: string): void;
  /** Progress and warnings. */
  err(line: string): void;
}

export interface TargetOptions {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
}

export function withTargetOptions(command: Command): Command {
  return command
    .option('-n, --namespace <group>', "the group (default: the context's, or default)")
    .option('--context <name>', 'the kubeconfig context (default: the current one)')
    .option('--kubeconfig <file>', 'the kubeconfig (default: $KUBECONFIG, or ~/.kube/config)');
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** Milliseconds, from `90s`, `10m` or `1h30m`. */
function duration(text: string): number {
  const [, hours = '0', minutes = '0', seconds = '0'] =
    /^(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?$/.exec(text) ?? [];
  const total = (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) * 1000;
  if (total === 0) throw new InvalidArgumentError('Give a duration such as 90s, 10m or 1h30m.');
  return total;
}

export function timeoutOption(byDefault: string): Option {
  return new Option('--timeout <duration>', 'how long to wait')
    .argParser(duration)
    .default(duration(byDefault), byDefault);
}

/** Runs a command against the installation that the kubeconfig points at. */
export async function withClient(
  terminal: Terminal,
  options: TargetOptions,
  run: (client: Client, group: string) => Promise<void>,
): Promise<void> {
  // Loaded late, so that help and bad input are answered at once.
  const [{ Client }, { accessTo, kubeconfigPaths, loadKubeconfig }] = await Promise.all([
    import('../client/client.ts'),
    import('../client/kubeconfig.ts'),
  ]);
  const config = loadKubeconfig(kubeconfigPaths(options.kubeconfig, terminal.env));
  const access = await accessTo(config, options.context, terminal.env);
  const client = new Client({ ...access, onWarning: (text) => terminal.err(`Warning: ${text}`) });
  try {
    if (!(await client.isSpaceport())) {
      throw new Error(
        `context "${access.context}" is not a Spaceport installation; choose one with --context`,
      );
    }
    await run(client, options.namespace ?? access.namespace ?? DEFAULT_GROUP);
  } finally {
    client.close();
  }
}
