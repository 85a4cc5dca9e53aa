import { randomUUID } from 'node:crypto';
import { generate } from 'selfsigned';
import { LOOPBACK } from './serve.ts';

export interface Certificate {
  /** Self-signed, so it is also the certificate authority to trust. */
  cert: string;
  key: string;
}

export async function loopbackCertificate(): Promise<Certificate> {
  const { cert, private: key } = await generate(
    [{ name: 'commonName', value: `spaceport-${randomUUID()}` }],
    {
      keyType: 'ec',
      algorithm: 'sha256',
      notBeforeDate: new Date(Date.now() - 3_600_000),
      extensions: [
        { name: 'basicConstraints', cA: true },
        { name: 'keyUsage', digitalSignature: true, keyCertSign: true },
        { name: 'extKeyUsage', serverAuth: true },
        { name: 'subjectAltName', altNames: [{ type: 7, ip: LOOPBACK }] },
      ],
    },
  );
  return { cert, key };
}
