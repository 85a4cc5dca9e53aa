import http, {
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type ServerResponse,
} from 'node:http';
import https from 'node:https';
import { pipeline } from 'node:stream/promises';

export interface Upstream {
  server: string;
  agent: http.Agent;
  headers?: OutgoingHttpHeaders;
}

/** Passes a request, whose body has been read, on to another server, and its reply back. */
export async function forward(
  request: IncomingMessage,
  body: Buffer,
  response: ServerResponse,
  upstream: Upstream,
): Promise<void> {
  const url = new URL(upstream.server.replace(/\/$/, '') + request.url);
  const merged = {
    ...request.headers,
    host: url.host,
    'transfer-encoding': undefined,
    expect: undefined,
    'content-length': body.length,
    ...upstream.headers,
  };
  const headers = Object.fromEntries(
    Object.entries(merged).filter(([, value]) => value !== undefined),
  );
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = { method: request.method, headers, agent: upstream.agent };
    (url.protocol === 'http:' ? http : https)
      .request(url, options, resolve)
      .on('error', reject)
      .end(body);
  });
  response.writeHead(reply.statusCode ?? 502, reply.headers);
  await pipeline(reply, response);
}
