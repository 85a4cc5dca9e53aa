// What the store needs of the SDK beside DynamoDB. It is loaded at first use; see `late.ts`.
export { DecryptCommand, GenerateDataKeyCommand, KMSClient } from '@aws-sdk/client-kms';
export {
  DeleteObjectCommand,
  GetObjectCommand,
  PutObjectCommand,
  paginateListObjectsV2,
  S3Client,
} from '@aws-sdk/client-s3';
export { SendMessageBatchCommand, SQSClient } from '@aws-sdk/client-sqs';
export { getSignedUrl } from '@aws-sdk/s3-request-presigner';
