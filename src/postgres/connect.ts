import { createReadStream, existsSync, statSync } from 'node:fs';
import pg from 'pg';
import pgpass from 'pgpass/lib/helper.js';
import { briefly, LakewakeError, type ErrorCode } from '../errors/error.js';
import { registerSecret } from '../errors/secrets.js';
import { account, homeFolder, resolvePath } from '../util/local-path.js';
import { invalidConnection, refuseUnenforceable, type Keywords } from './connection-string.js';
import { logIn, loginTerms } from './login.js';
import { refuseMissingFiles, tlsOptions, tlsTries } from './tls.js';

const CONNECT_TIMEOUT_S = 10;
const KEEP_ALIVE_MS = 10_000;
const SOCKET_FOLDERS = ['/var/run/postgresql', '/tmp'];

/** Whom to connect to, and on what terms. */
export interface Server {
  /** What a message calls it. */
  name: string;
  keywords: Keywords;
  /** What the paths of certificates and of `passfile` are relative to. */
  baseFolder: string;
  /** Whether a read-only host will do, if none of several accepts writes. */
  acceptsStandby: boolean;
  /** The codes for a server that refuses, and for one that does not answer. */
  denied: ErrorCode;
  unavailable: ErrorCode;
  /** The code for a database that does not exist, if that is not `denied`. */
  missing?: ErrorCode;
}

/** From `passfile`, or else from the user's password file. */
async function storedPassword({ keywords, baseFolder }: Server, login: object): Promise<string> {
  const path = resolvePath(
    pgpass.getFileName({ ...process.env, HOME: homeFolder(), PGPASSFILE: keywords.passfile }),
    baseFolder,
  );
  const isUsable = existsSync(path) && pgpass.usePgPass(statSync(path), path);
  const password =
    isUsable &&
    (await new Promise<string | undefined>((done) => pgpass.getPassword(login, createReadStream(path), done)));
  if (!password) throw new Error(`the server wants a password, and neither the settings nor ${path} give one`);
  registerSecret(password);
  return password;
}

/** The settings to try in turn: for each host, with and without TLS as `sslmode` says. */
function triesOf(server: Server): pg.ClientConfig[][] {
  const { keywords, baseFolder } = server;
  refuseUnenforceable(keywords);
  refuseMissingFiles(keywords, baseFolder, ['sslrootcert', 'sslcrl']);
  const ports = (keywords.port ?? '').split(',').map((port) => Number(port || 5432));
  if (!ports.every((port) => Number.isInteger(port) && port > 0 && port < 65536))
    throw invalidConnection('has a wrong port');
  const user = keywords.user ?? account()?.username;
  if (!user) throw invalidConnection('names no user, and the account that lakewake runs as has no name');
  const database = keywords.dbname ?? user;
  return (keywords.hostaddr ?? keywords.host ?? '').split(',').map((given, index) => {
    const port = ports[index] ?? ports[0];
    const host = given || (SOCKET_FOLDERS.find((folder) => existsSync(`${folder}/.s.PGSQL.${port}`)) ?? 'localhost');
    const certifiedHost = keywords.host?.split(',')[index] || host;
    const listedHost = SOCKET_FOLDERS.includes(certifiedHost) ? 'localhost' : certifiedHost;
    return (host.startsWith('/') ? [false] : tlsTries(keywords)).map((tls) => ({
      host,
      port,
      user,
      database,
      password: keywords.password ?? (() => storedPassword(server, { host: listedHost, port, database, user })),
      options: keywords.options,
      application_name: keywords.application_name ?? 'lakewake',
      ssl: tls && tlsOptions(keywords, baseFolder, certifiedHost),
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
  return /SSL|SASL|certificate|password|authentication/i.test(briefly(error));
}

/** Whether a login failed at a server that is there, and may well serve the sessions that it has. */
export function isTurnedAway(error: unknown): boolean {
  return /too many|connection slots|denied|authentication/i.test(briefly(error));
}

/** Connects to the first host that answers. Of several hosts, it takes the one that accepts writes. */
export async function connect(server: Server, signal?: AbortSignal, more?: pg.ClientConfig): Promise<pg.Client> {
  const hosts = triesOf(server);
  const terms = loginTerms(server.keywords);
  const problems = new Set<string>();
  let code = server.unavailable;
  let standby: pg.ClientConfig | undefined;
  const attempt = async (config: pg.ClientConfig, needsWrites: boolean): Promise<pg.Client> => {
    signal?.throwIfAborted();
    const client = new pg.Client({ ...config, ...more });
    // Without a listener, a lost connection would end the process. The next statement reports it.
    client.on('error', () => undefined);
    const abandon = (): void => disconnect(client);
    signal?.addEventListener('abort', abandon);
    try {
      await logIn(client, terms);
      if (
        !needsWrites ||
        (await client.query(`SELECT WHERE NOT current_setting('transaction_read_only')::bool`)).rowCount
      )
        return client;
      standby ??= config;
      throw new Error('the server is read-only');
    } catch (error) {
      disconnect(client);
      throw error;
    } finally {
      signal?.removeEventListener('abort', abandon);
    }
  };
  for (const tries of hosts) {
    for (const config of tries) {
      try {
        return await attempt(config, hosts.length > 1);
      } catch (error) {
        signal?.throwIfAborted();
        const reason = briefly(error) || String((error as NodeJS.ErrnoException).code);
        if (tries.length > 1 && reason.includes('does not support SSL')) continue;
        problems.add(`${config.host}:${config.port}: ${reason.replace(/\.$/, '')}`);
        if (!isRefusal(error)) break;
        code = (error instanceof pg.DatabaseError && error.code === '3D000' && server.missing) || server.denied;
      }
    }
  }
  if (standby && server.acceptsStandby) return attempt(standby, false);
  const message = `Could not connect to ${server.name} at ${[...problems].join('; ')}.`;
  throw new LakewakeError(code, message);
}
