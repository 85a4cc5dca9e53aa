import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { bundleFunctions } from '../../infra/bundle.ts';
import { Iam } from '../../infra/local/aws/iam.ts';
import { eksTokens } from '../../infra/local/cluster-auth.ts';
import { startClusters } from '../../infra/local/clusters.ts';
import { ensureTools, HELM, KUBERNETES } from '../../infra/local/tools.ts';
import { ensureRegistry } from './registry.ts';

const AWS_CLI = { name: 'awscli', packages: ['awscli=2'], programs: ['aws'] };

/** Seven programs on two cores: idle threads and garbage collection would be most of their work. */
const FRUGAL_GO = { GOMAXPROCS: '1', GOGC: '300' };

/** Starts the three API servers that all test files share. */
export default async function setup(project) {
  if (process.platform !== 'linux') {
    throw new Error('The tests start real Kubernetes API servers, which needs Linux.');
  }
  const tools = { env: process.env, say: console.error };
  const bin = await ensureTools(KUBERNETES, tools);
  const helm = join(await ensureTools(HELM, tools), 'helm');
  const registry = ensureRegistry();
  const awsBin = await ensureTools(AWS_CLI, tools);

  await using cleanup = new AsyncDisposableStack();
  const dir = await mkdtemp(join(tmpdir(), 'spaceport-test-'));
  cleanup.defer(() => rm(dir, { recursive: true, force: true }));
  const iam = new Iam();
  const names = ['one', 'two', 'three'];
  const clusters = await startClusters(
    { names, bin, stateDir: dir, logDir: dir, tokens: eksTokens(iam), env: FRUGAL_GO },
    cleanup,
  );
  const bundles = join(dir, 'functions');
  bundleFunctions(bundles);

  project.provide('shared', {
    bin,
    helm,
    registry,
    awsBin,
    dir,
    bundles,
    clusters,
    clusterEnv: FRUGAL_GO,
    iamSecret: iam.secret,
  });
  const kept = cleanup.move();
  return () => kept.disposeAsync();
}
