import { Command, Option } from 'commander';
import type { Client } from '../client/client.ts';
import { awaitRollout, isStuck } from '../client/wait.ts';
import type { Job } from '../resources/binding.ts';
import {
  type Distribution,
  type DistributionSpec,
  distributionKind,
} from '../resources/distribution.ts';
import { apiVersionOf, type Manifest } from '../resources/manifest.ts';
import type { ObjectMeta } from '../resources/meta.ts';
import type { SpaceSelector } from '../resources/selectors.ts';
import { type Selection, selectorFrom, sourcesFrom } from './distribution-spec.ts';
import { readManifests } from './manifests.ts';
import { outputOption, printable, reporter } from './output.ts';
import {
  collect,
  type Options,
  type Terminal,
  timeoutOption,
  UsageError,
  withClient,
  withTargetOptions,
} from './session.ts';

interface ApplyOptions extends Options, Selection {
  environment?: string;
  filename?: string[];
  kustomize?: string[];
  parallel?: boolean;
  template?: boolean;
  allowEmpty?: boolean;
  wait?: boolean;
  timeout: number;
}

interface Wish {
  metadata: ObjectMeta & { namespace: string };
  manifests: Manifest[];
  selector: SpaceSelector | undefined;
  environment: string | undefined;
  parallel: boolean | undefined;
  template: boolean | undefined;
}

async function store(
  client: Client,
  { metadata, manifests, selector, environment, parallel, template }: Wish,
): Promise<[Distribution, string]> {
  const { namespace: group, name } = metadata;
  const existing = await client.get(distributionKind, group, name);
  const spec = {
    sources: sourcesFrom(manifests, existing?.spec as DistributionSpec | undefined, template),
    ...(parallel !== undefined && { applyOrder: parallel ? 'Parallel' : 'Listed' }),
    ...(manifests.length === 0 && { allowEmpty: true }),
  };
  if (!existing) {
    if (!selector && !environment)
      throw new Error(
        `${name} is new, so say where it goes: --selector, --spaces, --all or --environment`,
      );
    const resource = {
      apiVersion: apiVersionOf(distributionKind),
      kind: distributionKind.kind,
      metadata,
    };
    return [
      await client.create(distributionKind, {
        ...resource,
        spec: { ...spec, controlPlaneSelector: selector, environment },
      }),
      'created',
    ];
  }
  if (existing.metadata.deletionTimestamp)
    throw new Error(`${name} is being deleted; apply it again once it has gone`);

  // In a merge patch, null removes. Permission to be empty lasts only while the distribution is.
  const bySelector = selector && {
    controlPlaneSelector: { labelSelectors: null, names: null, ...selector },
    environment: null,
  };
  const target = environment ? { environment, controlPlaneSelector: null } : bySelector;
  const allowEmpty = existing.spec.allowEmpty && listsNothing(existing) ? null : undefined;
  const patched = await client.patch(distributionKind, group, name, {
    spec: { allowEmpty, ...spec, ...target },
  });
  return [
    patched,
    patched.metadata.generation === existing.metadata.generation ? 'unchanged' : 'configured',
  ];
}

function listsNothing({ spec }: Distribution): boolean {
  return (spec as DistributionSpec).sources.length === 0;
}

function describe({ space, state, attempts, message }: Job): string {
  const attempt = state === 'Retrying' ? ` after attempt ${attempts}` : '';
  return printable(`${space}: ${state}${attempt}${message ? `: ${message}` : ''}`);
}

async function apply(name: string, options: ApplyOptions, terminal: Terminal): Promise<void> {
  const { filename: paths = [], kustomize: kustomizations = [], parallel } = options;
  if (paths.length + kustomizations.length === 0)
    throw new UsageError('say what to apply, with -f or -k');
  const selector = selectorFrom(options);
  const manifests = await readManifests({ paths, kustomizations }, terminal);
  if (manifests.length === 0 && !options.allowEmpty) {
    throw new Error(
      `found no objects in ${[...paths, ...kustomizations].join(', ')}; to empty the distribution, add --allow-empty`,
    );
  }

  const { say, result } = reporter(terminal, options.output);
  await withClient(terminal, options, async (client, group) => {
    const [distribution, outcome] = await store(client, {
      metadata: { name, namespace: group },
      manifests,
      selector,
      environment: options.environment,
      template: options.template,
      parallel,
    });
    say(
      `resourcedistribution/${name} ${outcome} (${manifests.length} ${manifests.length === 1 ? 'object' : 'objects'})`,
    );
    if (outcome === 'unchanged') {
      // Applying the same again is how people say "try again".
      for (const job of (
        await client.jobs({ group, kind: distributionKind.kind, source: name })
      ).filter(isStuck))
        await client.retry(job);
    }
    const stored = {
      name,
      group,
      outcome,
      generation: distribution.metadata.generation,
      objects: manifests.length,
    };
    if (!options.wait) return result(stored);
    const { provisioned, message } = await awaitRollout(
      client,
      distribution,
      options.timeout,
      (job) => terminal.err(describe(job)),
    );
    if (message) terminal.err(`Warning: ${message}`);
    say(`resourcedistribution/${name} is ready on ${provisioned} spaces`);
    result({ ...stored, provisioned });
  });
}

export function applyCommand(terminal: Terminal): Command {
  const command = new Command('apply')
    .summary('turn manifests into a distribution, and roll it out')
    .description(
      'Turn manifests into a ResourceDistribution. Fields that no option sets keep their values.',
    )
    .argument('<name>', 'the name of the distribution')
    .option(
      '-f, --filename <path...>',
      'files or folders (read recursively), or - for standard input',
    )
    .option('-k, --kustomize <folder>', 'a Kustomize folder to build', collect)
    .addOption(
      new Option('-l, --selector <labels>', 'spaces by label; repeat it for "or"')
        .argParser(collect)
        .conflicts(['spaces', 'all']),
    )
    .addOption(
      new Option('--spaces <names>', 'spaces by name, separated by commas')
        .argParser(collect)
        .conflicts('all'),
    )
    .option('--all', 'every space of the group')
    .addOption(
      new Option('--environment <name>', 'an Environment, in place of spaces').conflicts([
        'selector',
        'spaces',
        'all',
      ]),
    )
    .option('--parallel', 'apply in stages, concurrently within each')
    .option('--no-parallel', 'go back to applying in the listed order')
    .option('--template', 'render their keys and strings as Go templates, for each space')
    .option('--no-template', 'go back to applying them as they are')
    .option('--allow-empty', 'accept that there are no objects')
    .option('--wait', 'show progress, and exit 0 only if every selected space applied it')
    .addOption(timeoutOption('10m'));
  const examples = [
    'spaceport apply monitoring -f manifests/ --all --parallel --wait',
    'spaceport apply shop -k overlays/prod --environment shop-prod',
    'helm template ingress ./chart | spaceport apply ingress -f - --spaces eu-1,us-1',
  ];
  return withTargetOptions(command.addOption(outputOption()), examples).action(
    (name: string, options: ApplyOptions) => apply(name, options, terminal),
  );
}
