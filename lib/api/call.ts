import type { Fleet } from '../fleet/fleet.ts';
import type { Inspector } from '../fleet/inspect.ts';
import { Refusal } from '../resources/refusal.ts';

export interface ApiRequest {
  method: string;
  /** Already percent-decoded. */
  path: string;
  query: URLSearchParams;
  /** With lower-case names. */
  headers: Record<string, string | undefined>;
  body: Buffer;
}

export interface ApiReply {
  status?: number;
  /** Sent as JSON, unless it is text already. */
  body: object | string;
  contentType?: string;
  warnings?: string[];
}

export interface Api {
  fleet: Fleet;
  inspector: Inspector;
  /** The roles that assume cloud roles, for users to put in their trust policies. */
  trustedPrincipals: string[];
}

/** One authenticated request, matched to a route. */
export interface Call extends Api {
  request: ApiRequest;
  /** The caller's ARN, as STS reports it. */
  caller: string;
  params: Record<string, string | undefined>;
}

export interface Route {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** `{name}` stands for one segment. */
  path: string;
  handle(call: Call): ApiReply | Promise<ApiReply>;
}

export function wholeNumber(query: URLSearchParams, name: string): number | undefined {
  const text = query.get(name);
  if (!text) return undefined;
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw new Refusal('BadRequest', `${name} must be a whole number`);
}

export function flag(query: URLSearchParams, name: string): boolean {
  return ['true', '1'].includes(query.get(name) ?? '');
}
