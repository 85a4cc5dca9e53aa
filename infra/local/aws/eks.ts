import { ACCOUNT, signatureOf } from './iam.ts';
import { AwsError, type AwsReply, type AwsRequest, jsonReply, urlOf } from './protocol.ts';

export interface EksCluster {
  name: string;
  region: string;
  status: 'CREATING' | 'ACTIVE' | 'UPDATING' | 'DELETING' | 'FAILED' | 'PENDING';
  version: string;
  server: string;
  ca: string;
}

const PAGE_SIZE = 100;

function describe({ name, region, status, version, server, ca }: EksCluster): object {
  const reachable = status !== 'CREATING' && status !== 'PENDING';
  return {
    name,
    arn: `arn:aws:eks:${region}:${ACCOUNT}:cluster/${name}`,
    status,
    version,
    ...(reachable && {
      endpoint: server,
      certificateAuthority: { data: Buffer.from(ca).toString('base64') },
    }),
  };
}

/** ListClusters and DescribeCluster. A caller sees the region that it signed for, in its own account. */
export function eks(clusters: EksCluster[], request: AwsRequest, caller: string): AwsReply {
  const { pathname, searchParams } = urlOf(request);
  const [, , region] = signatureOf(request).credential.split('/');
  const visible = clusters.filter(
    (cluster) => cluster.region === region && caller.includes(`::${ACCOUNT}:`),
  );
  const [matched, name] = /^\/clusters(?:\/([^/]+))?$/.exec(pathname) ?? [];
  if (!matched || request.method !== 'GET')
    throw new AwsError(404, 'UnknownOperationException', `No such operation: ${pathname}`);

  if (name === undefined) {
    const start = Number(searchParams.get('nextToken'));
    const end = start + Math.min(PAGE_SIZE, Number(searchParams.get('maxResults') ?? PAGE_SIZE));
    return jsonReply({
      clusters: visible.slice(start, end).map((cluster) => cluster.name),
      nextToken: end < visible.length ? String(end) : null,
    });
  }
  const found = visible.find((cluster) => cluster.name === name);
  if (!found)
    throw new AwsError(404, 'ResourceNotFoundException', `No cluster found for name: ${name}.`);
  return jsonReply({ cluster: describe(found) });
}
