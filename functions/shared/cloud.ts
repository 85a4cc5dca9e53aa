import { EKSClient } from '@aws-sdk/client-eks';
import { STSClient } from '@aws-sdk/client-sts';
import type { Cloud } from '../../lib/clouds/cloud.ts';
import { Eks } from '../../lib/clouds/eks.ts';
import { clientConfig } from './aws.ts';
import type { Settings } from './settings.ts';

export function createCloud(settings: Settings): Cloud {
  const config = clientConfig(settings);
  return new Eks({
    sts: new STSClient(config),
    eks: (region, credentials) => new EKSClient({ ...config, region, credentials }),
  });
}
