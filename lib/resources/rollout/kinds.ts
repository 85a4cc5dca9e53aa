/** The kinds that have waves, a history and the rest. */
export const ROLLED_OUT_KINDS = [
  'ResourceDistribution',
  'ClusterDeployment',
  'MultiClusterService',
];
