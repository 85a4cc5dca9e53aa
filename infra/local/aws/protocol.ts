import type { IncomingHttpHeaders } from 'node:http';

export interface AwsRequest {
  method: string;
  /** Path and query, as sent. */
  url: string;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

export interface AwsReply {
  status?: number;
  type: string;
  body: string;
  headers?: Record<string, string>;
}

/** What AWS would answer. Each protocol writes it its own way. */
export class AwsError extends Error {
  readonly status: number;
  readonly code: string;

  constructor(status: number, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export function jsonReply(body: unknown): AwsReply {
  return { type: 'application/json', body: JSON.stringify(body) };
}

export function jsonError({ status, code, message }: AwsError): AwsReply {
  return { ...jsonReply({ __type: code, message }), status, headers: { 'x-amzn-errortype': code } };
}

export function urlOf({ url }: AwsRequest): URL {
  return new URL(url, 'http://localhost');
}
