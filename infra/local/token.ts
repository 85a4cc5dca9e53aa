// kubectl's credential plugin for a local run. It prints what `aws eks get-token` would, so that
// the AWS CLI need not be installed. Arguments: the installation's ID and its region.
import { mintToken, TOKEN_LIFETIME_MS } from '../../lib/clouds/eks-token.ts';

const [clusterName = '', region = ''] = process.argv.slice(2);
const credentials = JSON.parse(process.env.SPACEPORT_LOCAL_CREDENTIALS ?? '{}');
const now = Date.now();
const status = {
  token: await mintToken({ credentials, region, clusterName, now }),
  expirationTimestamp: new Date(now + TOKEN_LIFETIME_MS - 60_000).toISOString(),
};
console.log(
  JSON.stringify({
    apiVersion: 'client.authentication.k8s.io/v1beta1',
    kind: 'ExecCredential',
    status,
  }),
);
