import { createHash, createHmac, generateKeyPairSync, sign } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { BearerSasl } from '../../src/sinks/kafka/client/oauth-bearer.js';
import { securityOf } from '../../src/sinks/kafka/destination.js';
import { kafkaSettings } from '../../src/sinks/kafka/settings.js';
import { serve } from '../services/http.js';
import { startKafka } from '../services/kafka.js';
import { freePort } from '../services/ports.js';
import { lakewake } from '../support/cli.js';
import { follow, syncOnce } from '../support/follow.js';
import { scratchFolder, TestLake } from '../support/lake.js';
import { briefly, BY_ID, TestSink } from './support.js';

const SECRET = 'right horse+1';
const LIFETIME_S = 6;
const { privateKey, publicKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
let kafka: Awaited<ReturnType<typeof startKafka>>;
let port: number;

beforeAll(async () => {
  const keys = join(scratchFolder(), 'jwks.json');
  writeFileSync(keys, JSON.stringify({ keys: [{ ...publicKey.export({ format: 'jwk' }), kid: 'k', alg: 'RS256' }] }));
  port = await freePort();
  const [listener, module] = ['listener.name.oauth', 'org.apache.kafka.common.security.oauthbearer.OAuthBearer'];
  kafka = await startKafka({
    listeners: { OAUTH: { protocol: 'SASL_PLAINTEXT', port } },
    jvmArgs: [`-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file://${keys}`],
    settings: {
      [`${listener}.sasl.enabled.mechanisms`]: 'OAUTHBEARER',
      [`${listener}.oauthbearer.sasl.jaas.config`]: `${module}LoginModule required;`,
      [`${listener}.oauthbearer.sasl.server.callback.handler.class`]: `${module}ValidatorCallbackHandler`,
      [`${listener}.oauthbearer.connections.max.reauth.ms`]: 3_600_000,
      'sasl.oauthbearer.jwks.endpoint.url': `file://${keys}`,
      'sasl.oauthbearer.expected.audience': 'kafka',
      'sasl.oauthbearer.expected.issuer': 'tests',
    },
  });
});
afterAll(() => kafka?.close());

/** A token server, whose audience is the scope that is asked for. */
async function stage(sasl: object = {}) {
  const server = { tokens: [] as string[], isDown: false };
  const token_url = await serve(({ headers }, body, response) => {
    const form = new URLSearchParams(body.toString());
    const secret = decodeURIComponent(atob(headers.authorization!.slice('Basic '.length)).replace('app:', ''));
    if (server.isDown) return response.writeHead(503).end();
    if (secret !== SECRET || form.get('grant_type') !== 'client_credentials')
      return response.writeHead(401).end('{"error":"invalid_client"}');
    const iat = Math.ceil(Date.now() / 1000);
    const claims = { sub: 'app', iss: 'tests', aud: form.get('scope'), iat, exp: iat + LIFETIME_S };
    const signed = [{ alg: 'RS256', kid: 'k' }, claims]
      .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
      .join('.');
    server.tokens.push(`${signed}.${sign('sha256', Buffer.from(signed), privateKey).toString('base64url')}`);
    response.end(JSON.stringify({ access_token: server.tokens.at(-1), expires_in: LIFETIME_S }));
  });
  const login = { mechanism: 'OAUTHBEARER', token_url, client_id: 'app', client_secret: SECRET, scope: 'kafka' };
  const settings = {
    brokers: `127.0.0.1:${port}`,
    sasl: { ...login, extensions: { logicalCluster: 'lkc-1' }, ...sasl },
  };
  const lake = await TestLake.create();
  await lake.run('CREATE TABLE t AS SELECT 1 AS id');
  return { server, lake, sink: new TestSink(kafka.brokers, settings) };
}

test('delivers with client credentials, and renews the token on its open connections', async () => {
  const { server, lake, sink } = await stage();
  const following = await follow(lake, sink.driver(), { tables: BY_ID });
  await following.sync();
  const before = server.tokens.length;
  await Promise.all([sleep((LIFETIME_S + 1) * 1000), lake.run('INSERT INTO t VALUES (2)')]);
  await following.sync();
  expect(briefly(await sink.read('t'))).toEqual(['r 1', 'c 2']);
  expect(server.tokens.length).toBeGreaterThan(before);
});

test.each([
  ['a wrong secret', { client_secret: 'wrong-horse' }, /KAFKA_AUTHENTICATION.*answered 401.*invalid_client/],
  ['a token for another audience', { scope: 'other' }, /KAFKA_AUTHENTICATION.*refused the token.*invalid_token/],
])('stops on %s, and logs neither secret nor token', async (_, sasl, expected) => {
  const { server, lake, sink } = await stage(sasl);
  const { code, stderr } = await lakewake(['run', '--once', ...sink.config(lake)]);
  expect([code, stderr]).toEqual([1, expect.stringMatching(expected)]);
  for (const secret of ['horse', ...server.tokens]) expect(stderr).not.toContain(secret);
});

test('a token server that is down is an outage', async () => {
  const { server, lake, sink } = await stage();
  server.isDown = true;
  await expect(syncOnce(lake, sink.driver())).rejects.toMatchObject({ code: 'SINK_UNAVAILABLE' });
});

test("aws-msk-iam turns TLS on, and its token is a request that AWS's Signature Version 4 accepts", async () => {
  const keys = { access_key_id: 'AKIDEXAMPLE', secret_access_key: 'example/secret' };
  const sasl = { mechanism: 'aws-msk-iam', region: 'eu-west-1', ...keys };
  const settings = kafkaSettings.parse({ type: 'kafka', brokers: '127.0.0.1:1', sasl });
  const security = await securityOf({ settings, pipeline: 'test', baseFolder: '.' }, new AbortController().signal);
  expect(security).toMatchObject({ tls: { rejectUnauthorized: true }, sasl: { mechanism: 'oauthbearer' } });

  const url = new URL(Buffer.from(await (security.sasl as BearerSasl).token(), 'base64url').toString());
  const { 'X-Amz-Signature': signature, ...query } = Object.fromEntries(url.searchParams);
  const [id, ...scope] = query['X-Amz-Credential'].split('/');
  expect([id, query.Action, ...scope.slice(1)]).toEqual([
    'AKIDEXAMPLE',
    'kafka-cluster:Connect',
    'eu-west-1',
    'kafka-cluster',
    'aws4_request',
  ]);
  const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    name === 'User-Agent' ? [] : `${name}=${encodeURIComponent(value)}`,
  );
  const request = ['GET', '/', pairs.sort().join('&'), `host:${url.host}`, '', 'host', sha256('')].join('\n');
  const text = ['AWS4-HMAC-SHA256', query['X-Amz-Date'], scope.join('/'), sha256(request)].join('\n');
  const hmac = (key: Buffer, part: string): Buffer => createHmac('sha256', key).update(part).digest();
  expect([...scope, text].reduce(hmac, Buffer.from(`AWS4${keys.secret_access_key}`)).toString('hex')).toBe(signature);
});
