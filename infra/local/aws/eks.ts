import { ACCOUNT, signatureOf } from './iam.ts';
import { AwsError, type AwsReply, type AwsRequest, jsonReply, urlOf } from './protocol.ts';

export interface EksCluster {
  name: string;
  region: string;
  status: 'CREATING' | 'ACTIVE' | 'UPDATING' | 'DELETING' | 'FAILED' | 'PENDING';
  version: string;
  server: string;
  ca: string;
  /** @default API */
  authenticationMode?: 'API' | 'CONFIG_MAP';
  /** Usernames, by principal. Only those made through this stand-in. */
  accessEntries?: Map<string, string>;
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

function createAccessEntry(
  cluster: EksCluster,
  { principalArn, username }: { principalArn: string; username: string },
): AwsReply {
  if (cluster.authenticationMode === 'CONFIG_MAP') {
    throw new AwsError(
      400,
      'InvalidRequestException',
      "The cluster's authentication mode must be API or API_AND_CONFIG_MAP",
    );
  }
  if (/^(system|eks|aws|amazon|iam):/.test(username))
    throw new AwsError(400, 'InvalidParameterException', 'The username is reserved');
  cluster.accessEntries ??= new Map();
  if (cluster.accessEntries.has(principalArn))
    throw new AwsError(409, 'ResourceInUseException', 'The access entry exists');
  cluster.accessEntries.set(principalArn, username);
  return jsonReply({ accessEntry: { principalArn, username } });
}

/** ListClusters, DescribeCluster and CreateAccessEntry. A caller sees the region that it signed for, in its own account. */
export function eks(clusters: EksCluster[], request: AwsRequest, caller: string): AwsReply {
  const { pathname, searchParams } = urlOf(request);
  const [, , region] = signatureOf(request).credential.split('/');
  const visible = clusters.filter(
    (cluster) => cluster.region === region && caller.includes(`::${ACCOUNT}:`),
  );
  const [matched, name, entries] =
    /^\/clusters(?:\/([^/]+)(\/access-entries)?)?$/.exec(pathname) ?? [];
  if (!matched || request.method !== (entries ? 'POST' : 'GET'))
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
  return entries
    ? createAccessEntry(found, JSON.parse(request.body.toString()))
    : jsonReply({ cluster: describe(found) });
}
