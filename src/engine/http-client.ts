import { existsSync } from 'node:fs';
import { literal } from './sql.js';

/** DuckDB tries each request this often. */
const TRIES = 4;

/** Where DuckDB's curl looks for the system's authorities. Its other client must be told. */
const AUTHORITY_FILES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

export function usesProxy(): boolean {
  return Object.entries(process.env).some(([name, value]) => value && /^(?:https?|all)_proxy$/i.test(name));
}

/**
 * The statements that make httpfs give up on a server that is silent for this long. curl's limit is on a whole
 * request, so it would also cut off a slow download. httplib's is on silence, but it ignores HTTPS_PROXY and NO_PROXY.
 */
export function httpClientSql(timeoutMs: number): string {
  const authorities = process.env.SSL_CERT_FILE || AUTHORITY_FILES.find((path) => existsSync(path));
  const settings = {
    ...(authorities && { ca_cert_file: authorities }),
    ...(usesProxy()
      ? { http_timeout: Math.ceil(timeoutMs / 1000) }
      : {
          http_timeout: Math.ceil(timeoutMs / 1000 / TRIES),
          enable_server_cert_verification: true,
          httpfs_client_implementation: 'httplib',
        }),
  };
  return Object.entries(settings)
    .map(([name, value]) => `SET GLOBAL ${name} = ${literal(value)}`)
    .join('; ');
}
