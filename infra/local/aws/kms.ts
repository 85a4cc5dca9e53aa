import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { canonicalJson } from '../../../lib/resources/json.ts';
import { ACCOUNT, REGION } from './iam.ts';
import { AwsError, type AwsReply, type AwsRequest, jsonReply } from './protocol.ts';

export const KEY_ARN = `arn:aws:kms:${REGION}:${ACCOUNT}:key/00000000-0000-4000-8000-000000000000`;

function generateDataKey(master: Buffer, context: Buffer): object {
  const [plain, iv] = [randomBytes(32), randomBytes(12)];
  const cipher = createCipheriv('aes-256-gcm', master, iv).setAAD(context);
  const wrapped = Buffer.concat([iv, cipher.update(plain), cipher.final(), cipher.getAuthTag()]);
  return {
    KeyId: KEY_ARN,
    Plaintext: plain.toString('base64'),
    CiphertextBlob: wrapped.toString('base64'),
  };
}

function decrypt(master: Buffer, context: Buffer, wrapped: Buffer): object {
  try {
    const decipher = createDecipheriv('aes-256-gcm', master, wrapped.subarray(0, 12));
    decipher.setAAD(context).setAuthTag(wrapped.subarray(-16));
    const plain = Buffer.concat([decipher.update(wrapped.subarray(12, -16)), decipher.final()]);
    return { KeyId: KEY_ARN, Plaintext: plain.toString('base64') };
  } catch {
    throw new AwsError(
      400,
      'InvalidCiphertextException',
      'The ciphertext or its encryption context is not valid',
    );
  }
}

/** GenerateDataKey and Decrypt, on one key. As in KMS, the encryption context has to match. */
export function kms(master: Buffer, request: AwsRequest): AwsReply {
  const input = JSON.parse(request.body.toString());
  if (input.KeyId !== KEY_ARN)
    throw new AwsError(400, 'NotFoundException', `Key '${input.KeyId}' does not exist`);
  const context = Buffer.from(canonicalJson(input.EncryptionContext ?? {}));
  const target = request.headers['x-amz-target'];
  if (target === 'TrentService.GenerateDataKey' && input.KeySpec === 'AES_256')
    return jsonReply(generateDataKey(master, context));
  if (target === 'TrentService.Decrypt')
    return jsonReply(decrypt(master, context, Buffer.from(input.CiphertextBlob, 'base64')));
  throw new AwsError(400, 'UnknownOperationException', `No such operation: ${target}`);
}
