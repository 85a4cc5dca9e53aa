import { randomUUID } from 'node:crypto';
import { ACCOUNT, REGION } from './iam.ts';
import { AwsError, type AwsReply, type AwsRequest, jsonReply } from './protocol.ts';

/** Each secret's current version, by name. */
export type StoredSecrets = Map<
  string,
  { VersionId: string; SecretString?: string; SecretBinary?: string }
>;

/** CreateSecret, PutSecretValue, GetSecretValue and DeleteSecret, by name. */
export function secretsManager(secrets: StoredSecrets, request: AwsRequest): AwsReply {
  const {
    SecretId,
    Name = SecretId,
    SecretString,
    SecretBinary,
  } = JSON.parse(request.body.toString());
  const action = String(request.headers['x-amz-target']).replace('secretsmanager.', '');
  const identity = {
    Name,
    ARN: `arn:aws:secretsmanager:${REGION}:${ACCOUNT}:secret:${Name}-AbCdEf`,
  };
  if (action === 'CreateSecret' && secrets.has(Name))
    throw new AwsError(400, 'ResourceExistsException', `The secret ${Name} already exists.`);
  if (action !== 'CreateSecret' && !secrets.has(Name))
    throw new AwsError(
      400,
      'ResourceNotFoundException',
      "Secrets Manager can't find the specified secret.",
    );

  if (action === 'GetSecretValue') return jsonReply({ ...identity, ...secrets.get(Name) });
  if (action === 'DeleteSecret') secrets.delete(Name);
  else if (action === 'CreateSecret' || action === 'PutSecretValue')
    secrets.set(Name, { VersionId: randomUUID(), SecretString, SecretBinary });
  else throw new AwsError(400, 'UnknownOperationException', `No such operation: ${action}`);
  return jsonReply({ ...identity, VersionId: secrets.get(Name)?.VersionId });
}
