import { principalOf } from '../../../lib/clouds/principal.ts';
import { isObject, type JsonObject } from '../../../lib/resources/json.ts';
import type { Iam } from './iam.ts';
import { AwsError, type AwsReply, type AwsRequest, jsonReply, urlOf } from './protocol.ts';

/** A role's trust policy. */
export interface Trust {
  principals: string[];
  externalIds: string[];
}

function xml(fields: JsonObject): string {
  const text = (value: unknown): string =>
    String(value).replaceAll('&', '&amp;').replaceAll('<', '&lt;');
  return Object.entries(fields)
    .map(([tag, value]) => `<${tag}>${isObject(value) ? xml(value) : text(value)}</${tag}>`)
    .join('');
}

const wantsJson = (request: AwsRequest): boolean => request.headers.accept === 'application/json';

export function stsError({ status, code, message }: AwsError, request: AwsRequest): AwsReply {
  const body = { Error: { Type: 'Sender', Code: code, Message: message } };
  return wantsJson(request)
    ? { ...jsonReply(body), status }
    : { status, type: 'text/xml', body: xml({ ErrorResponse: body }) };
}

export function stsParameters(request: AwsRequest): URLSearchParams {
  return request.method === 'GET'
    ? urlOf(request).searchParams
    : new URLSearchParams(request.body.toString());
}

function assumeRole(
  iam: Iam,
  roles: Map<string, Trust>,
  caller: string,
  input: URLSearchParams,
): JsonObject {
  const [role, session, externalId] = ['RoleArn', 'RoleSessionName', 'ExternalId'].map(
    (name) => input.get(name) ?? '',
  ) as [string, string, string];
  const seconds = Number(input.get('DurationSeconds') ?? 3600);
  const invalid = (what: string): AwsError =>
    new AwsError(400, 'ValidationError', `${what} is not valid`);
  if (!(seconds >= 900 && seconds <= 3600)) throw invalid('DurationSeconds');
  if (!/^[\w+=,.@-]{2,64}$/.test(session)) throw invalid('RoleSessionName');
  if (!/^[\w+=,.@:/-]*$/.test(externalId)) throw invalid('ExternalId');

  const trust = roles.get(role);
  if (
    !trust?.principals.map(principalOf).includes(principalOf(caller)) ||
    !trust.externalIds.includes(externalId)
  ) {
    throw new AwsError(
      403,
      'AccessDenied',
      `User: ${caller} is not authorized to perform: sts:AssumeRole on resource: ${role}`,
    );
  }
  const arn = `arn:aws:sts::${role.split(':')[4]}:assumed-role/${role.split('/').at(-1)}/${session}`;
  const expiresAt = Date.now() + seconds * 1000;
  const { accessKeyId, secretAccessKey, sessionToken } = iam.issue(arn, expiresAt);
  return {
    AssumedRoleUser: { Arn: arn, AssumedRoleId: `AROA:${session}` },
    Credentials: {
      AccessKeyId: accessKeyId,
      SecretAccessKey: secretAccessKey,
      SessionToken: sessionToken,
      Expiration: new Date(expiresAt).toISOString(),
    },
  };
}

export function sts(
  iam: Iam,
  roles: Map<string, Trust>,
  request: AwsRequest,
  caller: string,
): AwsReply {
  const input = stsParameters(request);
  const action = input.get('Action');
  if (action !== 'AssumeRole' && action !== 'GetCallerIdentity')
    throw new AwsError(400, 'InvalidAction', `No such action: ${action}`);
  const result =
    action === 'AssumeRole'
      ? assumeRole(iam, roles, caller, input)
      : { Arn: caller, Account: caller.split(':')[4], UserId: 'local' };
  const body = { [`${action}Response`]: { [`${action}Result`]: result } };
  return wantsJson(request) ? jsonReply(body) : { type: 'text/xml', body: xml(body) };
}
