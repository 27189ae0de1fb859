import { existsSync, readFileSync } from 'node:fs';
import { homedir, userInfo } from 'node:os';
import { join } from 'node:path';
import { checkServerIdentity, type ConnectionOptions } from 'node:tls';
import pg from 'pg';
import { LakewakeError } from '../../errors/error.js';
import { briefly } from '../../errors/explain.js';
import { resolvePath } from '../setting-types.js';
import { invalidUrl, parseConnectionString, type ConnectionKeywords } from './connection-string.js';

const CONNECT_TIMEOUT_S = 10;
const KEEP_ALIVE_MS = 10_000;
const SOCKET_FOLDERS = ['/var/run/postgresql', '/tmp'];

/** For each `sslmode`, whether each try in turn uses TLS. */
const TLS_TRIES = new Map([
  ['disable', [false]],
  ['allow', [false, true]],
  ['prefer', [true, false]],
  ['require', [true]],
  ['verify-ca', [true]],
  ['verify-full', [true]],
]);

/** Where a sink's database is. */
export interface Address {
  url: string | undefined;
  /** What the paths of certificates are relative to. */
  baseFolder: string;
}

function tlsOptions(keywords: ConnectionKeywords, host: string, baseFolder: string): ConnectionOptions {
  const read = (keyword: 'sslrootcert' | 'sslcrl' | 'sslcert' | 'sslkey', usual: string): Buffer | undefined => {
    const given = keywords[keyword];
    const path = given ? resolvePath(given, baseFolder) : join(homedir(), '.postgresql', usual);
    if (given && !existsSync(path)) throw invalidUrl(`gives ${path} as ${keyword}, and there is no such file`);
    return existsSync(path) ? readFileSync(path) : undefined;
  };
  const mode = sslMode(keywords);
  const ca = keywords.sslrootcert === 'system' ? undefined : read('sslrootcert', 'root.crt');
  // Any public authority would vouch for any host's own certificate.
  if (mode === 'verify-ca' && !ca) throw invalidUrl('has sslmode=verify-ca, which needs a file as sslrootcert');
  return {
    ca,
    crl: read('sslcrl', 'root.crl'),
    cert: read('sslcert', 'postgresql.crt'),
    key: read('sslkey', 'postgresql.key'),
    passphrase: keywords.sslpassword,
    rejectUnauthorized: mode === 'verify-full' || !!ca,
    checkServerIdentity: (_, certificate) =>
      mode === 'verify-full' ? checkServerIdentity(host, certificate) : undefined,
  };
}

function sslMode(keywords: ConnectionKeywords): string {
  return keywords.sslmode ?? (keywords.sslrootcert === 'system' ? 'verify-full' : 'prefer');
}

/** The settings to try in turn: for each host, with and without TLS as `sslmode` says. */
function triesOf({ url, baseFolder }: Address): pg.ClientConfig[][] {
  const keywords = parseConnectionString(url);
  const tlsTries = TLS_TRIES.get(sslMode(keywords));
  if (!tlsTries) throw invalidUrl(`has an sslmode other than ${[...TLS_TRIES.keys()].join(', ')}`);
  const ports = (keywords.port ?? '').split(',').map((port) => Number(port || 5432));
  if (!ports.every((port) => Number.isInteger(port) && port > 0 && port < 65536)) throw invalidUrl('has a wrong port');
  const user = keywords.user ?? userInfo().username;
  return (keywords.hostaddr ?? keywords.host ?? '').split(',').map((given, index) => {
    const port = ports[index] ?? ports[0];
    const host = given || (SOCKET_FOLDERS.find((folder) => existsSync(`${folder}/.s.PGSQL.${port}`)) ?? 'localhost');
    const certifiedHost = keywords.host?.split(',')[index] || host;
    return (host.startsWith('/') ? [false] : tlsTries).map((tls) => ({
      host,
      port,
      user,
      database: keywords.dbname ?? user,
      password: keywords.password,
      options: keywords.options,
      application_name: keywords.application_name ?? 'lakewake',
      ssl: tls && tlsOptions(keywords, certifiedHost, baseFolder),
      enableChannelBinding: keywords.channel_binding !== 'disable',
      connectionTimeoutMillis: (Number(keywords.connect_timeout) || CONNECT_TIMEOUT_S) * 1000,
      keepAlive: true,
      keepAliveInitialDelayMillis: KEEP_ALIVE_MS,
    }));
  });
}

/** Closes a client at once, failing whatever it waits for. */
export function disconnect(client: pg.Client): void {
  client.connection.stream.destroy();
}

/** Whether the server answered, and will give the same answer until someone changes a setting. */
function isRefusal(error: unknown): boolean {
  if (error instanceof pg.DatabaseError) return /^(?:28|3D|42)/.test(error.code ?? '');
  return /SSL|SASL|certificate|password/i.test(briefly(error));
}

/** Connects to the first host that answers. Of several hosts, it takes the one that accepts writes. */
export async function connect(address: Address, signal: AbortSignal): Promise<pg.Client> {
  const hosts = triesOf(address);
  const problems = new Set<string>();
  let refused = false;
  for (const tries of hosts) {
    for (const config of tries) {
      signal.throwIfAborted();
      const client = new pg.Client(config);
      // Without a listener, a lost connection would end the process. The next statement reports it.
      client.on('error', () => undefined);
      const abandon = (): void => disconnect(client);
      signal.addEventListener('abort', abandon);
      try {
        await client.connect();
        if (hosts.length === 1) return client;
        const { rows } = await client.query<{ transaction_read_only: string }>('SHOW transaction_read_only');
        if (rows[0]?.transaction_read_only === 'off') return client;
        throw new Error('the server is read-only');
      } catch (error) {
        disconnect(client);
        const reason = briefly(error) || String((error as NodeJS.ErrnoException).code);
        if (tries.length > 1 && reason.includes('does not support SSL')) continue;
        problems.add(`${config.host}:${config.port}: ${reason.replace(/\.$/, '')}`);
        if (!isRefusal(error)) break;
        refused = true;
      } finally {
        signal.removeEventListener('abort', abandon);
      }
    }
  }
  signal.throwIfAborted();
  throw new LakewakeError(
    refused ? 'POSTGRES_DENIED' : 'SINK_UNAVAILABLE',
    `Could not connect to Postgres at ${[...problems].join('; ')}.`,
  );
}
