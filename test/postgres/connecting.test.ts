import { chmodSync, chownSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../src/postgres/connect.js';
import { parseConnectionString, withDefaults } from '../../src/postgres/connection-string.js';
import { PlainConnection } from '../../src/postgres/plain-connection.js';
import { serverOf } from '../../src/sinks/postgres/workspace.js';
import { makeCertificates, makeRevocationList } from '../kafka/certificates.js';
import { freePort } from '../services/ports.js';
import { query, startPostgres, type PrivatePostgres } from '../services/postgres.js';
import { Relay } from '../services/relay.js';
import { lakewake } from '../support/cli.js';
import { scratchFolder, withDuckdbFile } from '../support/lake.js';
import { until } from '../support/wait.js';

describe('a connection string', () => {
  test.for<[string, object]>([
    [
      'postgresql://a%40b:p%2Fw@h:1/d%20b?sslmode=require',
      { user: 'a@b', password: 'p/w', host: 'h', port: '1', dbname: 'd b', sslmode: 'require' },
    ],
    ['postgres://u:p@ss@[::1]:1,b:2', { user: 'u', password: 'p@ss', host: '::1,b', port: '1,2', dbname: 'env' }],
    ['postgres:///d?host=%2Frun&options=-c%20a%3Db', { host: '/run', dbname: 'd', options: '-c a=b' }],
    [
      String.raw`host = h password='it\'s a \\' user=a=b`,
      { host: 'h', password: "it's a \\", user: 'a=b', dbname: 'env' },
    ],
    [
      'postgres://u:a=b:c@h/d?sslrootcert=/etc/ca.pem',
      { user: 'u', password: 'a=b:c', host: 'h', dbname: 'd', sslrootcert: '/etc/ca.pem' },
    ],
    ['', { dbname: 'env' }],
  ])('"%s" is read as libpq reads it', ([text, keywords]) => {
    expect(withDefaults(parseConnectionString(text), { PGDATABASE: 'env' })).toEqual(keywords);
  });

  test.for([
    'mysql://u:hunter2@h',
    'postgres://u:hunter2%@h',
    'postgres://u:hunter2@h?sslmod=require',
    "password='hunter2",
    'postgres://u:hunter2/x@h/d',
  ])('"%s" is refused without its password', (text) => {
    const refusal = { code: 'SETTINGS_INVALID', message: expect.not.stringContaining('hunter2') };
    expect(() => serverOf(text, '.')).toThrow(expect.objectContaining(refusal));
  });

  test('the string wins over a service, and that over the environment', () => {
    const file = join(scratchFolder(), 'services');
    writeFileSync(file, '[other]\nport=1\n\n[lake]\nhost=served\nuser=served\n');
    const env = { PGSERVICEFILE: file, PGHOST: 'env', PGPORT: '7' };
    const keywords = withDefaults(parseConnectionString('service=lake user=given'), env);
    expect(keywords).toMatchObject({ host: 'served', port: '7', user: 'given' });
  });
});

describe('a server with TLS and passwords', () => {
  let server: PrivatePostgres;
  let [folder, port] = ['', ''];

  beforeAll(async () => {
    server = await startPostgres();
    [folder, port] = [server.dataFolder, new URL(server.url).port];
    await query(
      server.url,
      `CREATE ROLE either LOGIN PASSWORD 'p@ss word'; CREATE ROLE plain LOGIN; CREATE ROLE secure LOGIN;
      CREATE ROLE certified LOGIN; CREATE ROLE clear LOGIN PASSWORD 'in the clear'`,
    );
    await makeCertificates(folder, 'authority', ['server', 'certified']);
    await makeCertificates(folder, 'stranger', []);
    await makeRevocationList(folder, 'authority', 'harmless', ['certified']);
    await makeRevocationList(folder, 'authority', 'revoked', ['server']);
    const { uid, gid } = statSync(folder);
    for (const file of ['server.key', 'server.crt', 'authority.crt']) {
      chownSync(join(folder, file), uid, gid);
      chmodSync(join(folder, file), 0o600);
    }
    const rules = [
      'host postgres trust',
      'host either scram-sha-256',
      'host clear password',
      'hostnossl plain trust',
      'hostssl secure trust',
      'hostssl certified cert',
    ];
    writeFileSync(
      join(folder, 'pg_hba.conf'),
      rules.map((rule) => rule.replace(/ (\w+) /, ' all $1 127.0.0.1/32 ')).join('\n'),
    );
    for (const setting of ['ssl = on', `ssl_ca_file = 'authority.crt'`])
      await query(server.url, `ALTER SYSTEM SET ${setting}`);
    await server.restart();
  });
  afterAll(() => server?.close());
  afterEach(() => void vi.unstubAllEnvs());

  /** Whether the session is encrypted, or the code of the refusal. */
  async function outcome(url: string | undefined) {
    try {
      const client = await connect(serverOf(url, folder));
      const { rows } = await client.query('SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()');
      await client.end();
      return rows[0].ssl ? 'tls' : 'plain';
    } catch (error) {
      expect(String(error)).not.toContain('hunter2');
      return (error as { code: string }).code;
    }
  }

  test.for([
    ['user=postgres', 'tls'],
    ['user=plain', 'plain'],
    ['user=postgres sslmode=disable', 'plain'],
    ['user=postgres sslmode=allow', 'plain'],
    ['user=secure sslmode=allow', 'tls'],
    ['user=secure sslmode=require', 'tls'],
    ['user=plain sslmode=require', 'POSTGRES_DENIED'],
    ['user=secure sslmode=require sslrootcert=stranger.crt', 'POSTGRES_DENIED'],
    ['user=secure sslmode=verify-ca', 'SETTINGS_INVALID'],
    ['user=secure sslmode=verify-ca sslrootcert=authority.crt host=other.test', 'tls'],
    ['user=secure sslmode=verify-full sslrootcert=authority.crt host=other.test', 'POSTGRES_DENIED'],
    ['user=secure sslmode=verify-full sslrootcert=authority.crt', 'tls'],
    ['user=secure sslmode=verify-full sslrootcert=missing.crt', 'SETTINGS_INVALID'],
    ['user=secure sslmode=verify-full', 'POSTGRES_DENIED'],
    ['user=secure sslmode=verify_full', 'SETTINGS_INVALID'],
    ['user=certified sslcert=certified.crt sslkey=certified.key', 'tls'],
    ['user=certified', 'POSTGRES_DENIED'],
    [`user=either password='p@ss word'`, 'tls'],
    ['user=either password=hunter2', 'POSTGRES_DENIED'],
    ['user=either', 'POSTGRES_DENIED'],
    ['user=postgres dbname=missing', 'POSTGRES_DENIED'],
    ['user=secure sslmode=require sslrootcert=system', 'SETTINGS_INVALID'],
    ['user=secure sslrootcert=system', 'POSTGRES_DENIED'],
    ['user=plain sslmode=disable requiressl=1', 'POSTGRES_DENIED'],
    ['user=secure sslrootcert=authority.crt sslcrl=harmless.crl', 'tls'],
    ['user=secure sslrootcert=authority.crt sslcrl=revoked.crl', 'POSTGRES_DENIED'],
    ['user=secure sslcrl=revoked.crl', 'SETTINGS_INVALID'],
    ['user=secure ssl_min_protocol_version=TLSv1.3', 'tls'],
    ['user=secure ssl_max_protocol_version=TLSv1.1', 'POSTGRES_DENIED'],
    ['user=certified sslcert=certified.crt sslkey=certified.key sslcertmode=disable', 'POSTGRES_DENIED'],
    [`user=either password='p@ss word' channel_binding=require`, 'tls'],
    [`user=either password='p@ss word' channel_binding=require sslmode=disable`, 'POSTGRES_DENIED'],
    [`user=clear password='in the clear' channel_binding=require`, 'POSTGRES_DENIED'],
    ['user=secure channel_binding=require', 'POSTGRES_DENIED'],
    ['user=secure channel_binding=required', 'SETTINGS_INVALID'],
    [`user=either password='p@ss word' require_auth=md5,scram-sha-256`, 'tls'],
    [`user=either password='p@ss word' require_auth=!scram-sha-256`, 'POSTGRES_DENIED'],
    [`user=clear password='in the clear' require_auth=password`, 'tls'],
    ['user=secure require_auth=scram-sha-256', 'POSTGRES_DENIED'],
    ['user=secure require_auth=!password', 'tls'],
    ['user=secure require_auth=!password,md5', 'SETTINGS_INVALID'],
    ['user=secure gssencmode=require', 'SETTINGS_INVALID'],
    ['user=secure sslcrldir=.', 'SETTINGS_INVALID'],
    ['user=secure sslcertmode=require', 'SETTINGS_INVALID'],
    ['user=secure requirepeer=postgres', 'SETTINGS_INVALID'],
  ])('%s gives %s', async ([keywords, expected]) => {
    vi.stubEnv('HOME', scratchFolder());
    expect(await outcome(`hostaddr=127.0.0.1 port=${port} dbname=postgres ${keywords}`)).toBe(expected);
  });

  test('the PG variables and the password file fill in what is left out', async () => {
    const passwords = join(scratchFolder(), 'pgpass');
    writeFileSync(passwords, '*:*:*:either:p@ss word\n', { mode: 0o600 });
    const env = { PGHOST: '127.0.0.1', PGPORT: port, PGUSER: 'either', PGDATABASE: 'postgres', PGSSLMODE: 'disable' };
    for (const [name, value] of Object.entries({ ...env, PGPASSFILE: passwords })) vi.stubEnv(name, value);
    expect(await outcome(undefined)).toBe('plain');
    expect(await outcome('postgres://secure@/postgres?sslmode=require')).toBe('tls');
  });

  test('passfile serves the catalog, its offsets and a sink alike', async () => {
    const passfile = join(scratchFolder(), 'passwords');
    writeFileSync(passfile, `127.0.0.1:${port}:*:either:p@ss word\n`, { mode: 0o600 });
    await query(server.url, 'CREATE DATABASE owned OWNER either');
    const connection = `host=127.0.0.1 port=${port} dbname=owned user=either passfile=${passfile}`;
    await withDuckdbFile(
      ':memory:',
      (writer) =>
        writer.run(`LOAD ducklake; LOAD postgres_scanner;
      ATTACH 'ducklake:postgres:${connection}' AS lake (DATA_PATH '${scratchFolder()}/'); CREATE TABLE lake.t AS SELECT 1 AS id`),
      'READ_WRITE',
    );
    const flags = ['--lake', `postgres:${connection}`, '--to', `postgres:${connection}`];
    const { code, stderr } = await lakewake(['run', '--once', ...flags]);
    expect(code, stderr).toBe(0);
    expect(JSON.parse((await lakewake(['status', '--json', ...flags])).stdout).sinks).toMatchObject([
      { snapshot_id: 1 },
    ]);
  });

  async function relayed() {
    const relay = await Relay.start('127.0.0.1', Number(port));
    onTestFinished(() => relay.stop());
    return { relay, place: `host=127.0.0.1 port=${relay.port} dbname=postgres` };
  }

  test('a server that asks for a password in a way that is ruled out never gets it', async () => {
    const { relay, place } = await relayed();
    let sent = '';
    relay.onRequest = (chunk) => (sent += chunk);
    const url = `${place} user=clear password='in the clear' sslmode=disable`;
    expect(await outcome(`${url} require_auth=scram-sha-256`)).toBe('POSTGRES_DENIED');
    expect(sent).not.toContain('in the clear');
    expect(await outcome(url)).toBe('plain');
    expect(sent).toContain('in the clear');
  });

  test.for([
    ['require_auth=scram-sha-256', 'CATALOG_DENIED'],
    ['channel_binding=require', 'CATALOG_DENIED'],
    ['sslrootcert=FOLDER/authority.crt sslcrl=FOLDER/revoked.crl', 'CATALOG_DENIED'],
    ['sslmode=require sslrootcert=FOLDER/mistyped.crt', 'SETTINGS_INVALID'],
    ['sslcrldir=FOLDER', 'SETTINGS_INVALID'],
  ])("the catalog's second connection holds to %s", async ([keywords, code]) => {
    const text = `host=127.0.0.1 port=${port} dbname=postgres user=secure ${keywords.replaceAll('FOLDER', folder)}`;
    await expect(new PlainConnection(text).query('SELECT')).rejects.toMatchObject({ code });
  });

  test('a failed login leaves no socket open', async () => {
    vi.stubEnv('HOME', scratchFolder());
    const { relay, place } = await relayed();
    const connection = new PlainConnection(`${place} user=either`);
    for (let tries = 0; tries < 10; tries++)
      await expect(connection.query('SELECT')).rejects.toThrow(/wants a password/);
    expect(relay.accepted).toBeGreaterThanOrEqual(10);
    await until(() => relay.open === 0, 'every socket to close');
  });

  test('of several hosts, one that is down is passed over', async () => {
    const down = `127.0.0.1:${await freePort()}`;
    expect(await outcome(`postgres://postgres@${down}/postgres`)).toBe('SINK_UNAVAILABLE');
    expect(await outcome(`postgres://postgres@${down},127.0.0.1:${port}/postgres`)).toBe('tls');
  });
});
