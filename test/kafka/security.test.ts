import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { AclOperationTypes, AclPermissionTypes, AclResourceTypes, ResourcePatternTypes } from 'kafkajs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startKafka } from '../services/kafka.js';
import { freePort } from '../services/ports.js';
import { lakewake } from '../support/cli.js';
import { follow, syncOnce } from '../support/follow.js';
import { scratchFolder, TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';
import { makeCertificates } from './certificates.js';
import { briefly, BY_ID, contextFor, TestSink } from './support.js';

const PASSWORD = 'right-horse';
const SESSION_MS = 8000;
const folder = scratchFolder();
const ports = { mutual: 0, login: 0 };
let kafka: Awaited<ReturnType<typeof startKafka>>;

beforeAll(async () => {
  await makeCertificates(folder, 'ca', ['broker', 'client']);
  await makeCertificates(folder, 'other-ca', ['stranger']);
  Object.assign(ports, { mutual: await freePort(), login: await freePort() });
  const module = (name: string, rest = '') => `org.apache.kafka.common.security.${name}LoginModule required ${rest};`;
  kafka = await startKafka({
    listeners: { MUTUAL: { protocol: 'SSL', port: ports.mutual }, LOGIN: { protocol: 'SASL_SSL', port: ports.login } },
    formatArgs: [256, 512].flatMap((bits) => ['--add-scram', `SCRAM-SHA-${bits}=[name=root,password=${PASSWORD}]`]),
    settings: {
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.location': join(folder, 'broker.pem'),
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.location': join(folder, 'ca.crt'),
      'listener.name.mutual.ssl.client.auth': 'required',
      'listener.name.login.sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512',
      'listener.name.login.plain.sasl.jaas.config': module(
        'plain.Plain',
        `user_root="${PASSWORD}" user_app="${PASSWORD}"`,
      ),
      'listener.name.login.scram-sha-256.sasl.jaas.config': module('scram.Scram'),
      'listener.name.login.scram-sha-512.sasl.jaas.config': module('scram.Scram'),
      'listener.name.login.scram-sha-512.connections.max.reauth.ms': SESSION_MS,
      'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
      'super.users': 'User:ANONYMOUS;User:root;User:CN=client',
    },
  });
});
afterAll(() => kafka?.close());

const ca = 'ca.crt';
const mutual = (tls: unknown) => ({ brokers: `127.0.0.1:${ports.mutual}`, tls });
const login = (sasl: object) => ({
  brokers: `127.0.0.1:${ports.login}`,
  tls: { ca: join(folder, ca) },
  sasl: { mechanism: 'plain', username: 'root', password: PASSWORD, ...sasl },
});

async function lakeWithRow() {
  const lake = await TestLake.create('duckdb');
  await lake.run('CREATE TABLE t AS SELECT 1 AS id');
  return lake;
}

test.each([
  ['a client certificate in files', () => mutual({ ca, cert: 'client.crt', key: 'client.key' })],
  [
    'a client certificate as text',
    () => mutual({ ca, cert: 'client.crt', key: readFileSync(join(folder, 'client.key'), 'utf8') }),
  ],
  ['PLAIN', () => login({ mechanism: 'PLAIN' })],
  ['SCRAM-SHA-256', () => login({ mechanism: 'scram-sha-256' })],
])('delivers with %s', async (_, settings) => {
  const sink = new TestSink(kafka.brokers, settings());
  await syncOnce(await lakeWithRow(), sink.driver({}, folder), { tables: BY_ID });
  expect(briefly(await sink.read('t'))).toEqual(['r 1']);
});

test('delivers with SCRAM-SHA-512, and logs in again when its session has run out', async () => {
  const [lake, sink] = [await lakeWithRow(), new TestSink(kafka.brokers, login({ mechanism: 'SCRAM-SHA-512' }))];
  const following = await follow(lake, sink.driver(), { tables: BY_ID });
  await following.sync();
  await Promise.all([sleep(SESSION_MS), lake.run('INSERT INTO t VALUES (2)')]);
  await following.sync();
  expect(briefly(await sink.read('t'))).toEqual(['r 1', 'c 2']);
});

const client = { cert: 'client.crt', key: 'client.key' };

test.each([
  ['an authority that is not trusted', () => mutual(true), 'KAFKA_TLS', /certificate/],
  ['another authority', () => mutual({ ...client, ca: 'other-ca.crt' }), 'KAFKA_TLS', /certificate/],
  ['another host name', () => mutual({ ...client, ca, server_name: 'kafka.test' }), 'KAFKA_TLS', /kafka\.test/],
  ['no client certificate', () => mutual({ ca }), 'KAFKA_TLS', /certificate/],
  [
    "a stranger's certificate",
    () => mutual({ ca, cert: 'stranger.crt', key: 'stranger.key' }),
    'KAFKA_TLS',
    /certificate/,
  ],
  ['a missing file', () => mutual({ ca: 'none.crt' }), 'SETTINGS_INVALID', /tls\.ca .*ENOENT/],
  ['half a certificate', () => mutual({ cert: 'client.crt' }), 'SETTINGS_INVALID', /go together/],
  ['no TLS', () => mutual(false), 'SINK_UNAVAILABLE', /`tls` and `sasl`/],
  ['no login', () => ({ ...login({}), sasl: undefined }), 'SINK_UNAVAILABLE', /`tls` and `sasl`/],
  ['a login where none is taken', () => ({ sasl: login({}).sasl }), 'KAFKA_AUTHENTICATION', /SASL PLAIN on this port/],
  [
    'a wrong password',
    () => login({ mechanism: 'scram-sha-256', password: 'wrong-horse' }),
    'KAFKA_AUTHENTICATION',
    /"root"/,
  ],
])('%s is named as such', async (_, settings, code, text) => {
  const driver = new TestSink(kafka.brokers, settings()).driver({}, folder);
  const error = await driver.open(await contextFor()).catch((thrown) => thrown);
  expect(`${error.code} ${error.message} ${error.remedy}`).toMatch(new RegExp(`^${code} .*${text.source}`));
});

test('the command names wrong credentials, and never prints them', async () => {
  const config = new TestSink(kafka.brokers, login({ password: 'wrong-horse' })).config(await lakeWithRow());
  for (const command of [['run', '--once'], ['check']]) {
    const { code, stdout, stderr } = await lakewake([...command, ...config]);
    expect(code).toBe(1);
    expect(stdout + stderr).toContain('refused the credentials');
    expect(stdout + stderr).not.toContain('wrong-horse');
  }
});

test('the ACLs that the manual lists are enough, and a missing one is named', async () => {
  const lake = await lakeWithRow();
  const extras = { heartbeat_interval: '1s', schema_changes: true, on_oversize: 'dead_letter' };
  const sink = new TestSink(kafka.brokers, { ...login({ username: 'app' }), ...extras });
  const manual = readFileSync(new URL('../../docs/kafka.md', import.meta.url), 'utf8');
  const grants = [
    ...manual.matchAll(/^\| (Topic|TransactionalId) +\| `(\S+)` +\| (prefixed|literal) +\| ([\w, ]+?) +\|/gm),
  ];
  const constant = (name: string) => name.replace(/(?<=.)[A-Z]/g, '_$&').toUpperCase() as never;
  const sync = (options = {}) => syncOnce(lake, sink.driver(), { tables: BY_ID, ...options });
  expect(grants).toHaveLength(5);

  for (const [, resource, name, pattern, operations] of grants) {
    // An ACL takes a moment to reach the broker, so the error of the grant before may come first.
    const resourceName = name.replace('<prefix>', sink.prefix);
    await until(async () => {
      const error = await sync().catch((thrown) => thrown);
      expect(error).toMatchObject({ code: 'KAFKA_DENIED' });
      return error.message.includes(`${resource === 'Topic' ? 'topic' : 'transactional id'} ${resourceName}`);
    }, `a refusal that names ${resourceName}`);
    const acl = operations.split(', ').map((operation) => ({
      resourceType: AclResourceTypes[constant(resource)],
      resourceName,
      resourcePatternType: ResourcePatternTypes[constant(pattern)],
      principal: 'User:app',
      host: '*',
      operation: AclOperationTypes[constant(operation)],
      permissionType: AclPermissionTypes.ALLOW,
    }));
    await sink.admin((admin) => admin.createAcls({ acl }));
  }
  await until(() => sync().catch((error) => void expect(error).toMatchObject({ code: 'KAFKA_DENIED' })));
  await lake.run('DELETE FROM t');
  await sync({ command: { id: 'first', kind: 'resync' } });
  expect(briefly(await sink.read('t'))).toEqual(['r 1', 'd 1', 'tombstone {"id":1}']);
});
