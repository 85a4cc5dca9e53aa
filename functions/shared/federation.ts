import { KMSClient } from '@aws-sdk/client-kms';
import { Sealer } from '../../lib/store/sealer.ts';
import { clientConfig } from './aws.ts';
import { settings } from './runtime.ts';

/** The key is the publisher's, which may be in another region. */
export function federationSealer(keyArn: string): Sealer {
  return new Sealer(
    new KMSClient({
      ...clientConfig(settings),
      region: keyArn.split(':')[3] ?? settings.AWS_REGION,
    }),
    keyArn,
  );
}
