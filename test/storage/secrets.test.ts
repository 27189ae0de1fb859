import { expect, onTestFinished, test, vi } from 'vitest';
import { Engine } from '../../src/engine/engine.js';
import { redact, registerSecret } from '../../src/errors/secrets.js';
import type { Secret } from '../../src/source/settings.js';
import { createSecrets, withRefresh } from '../../src/source/storage.js';

async function secretsOf(secrets: Secret[]) {
  const engine = await Engine.open();
  onTestFinished(() => engine.close());
  await createSecrets(engine, secrets);
  return engine.withSession((session) =>
    session.rows('SELECT type, scope, persistent FROM duckdb_secrets() ORDER BY name'),
  );
}

test('secrets of other types pass through with their options, and are kept in memory', async () => {
  expect(
    await secretsOf([
      { type: 'gcs', key_id: 'id', secret: "it's; -- text", scope: 'gs://bucket' },
      { type: 'r2', key_id: 'id', secret: 'text', account_id: 'account' },
      {
        type: 'http',
        extra_http_headers: { Authorization: 'Bearer text' },
        scope: ['https://a.test', 'https://b.test'],
      },
    ]),
  ).toEqual([
    { type: 'gcs', scope: ['gs://bucket'], persistent: false },
    { type: 'r2', scope: ['r2://'], persistent: false },
    { type: 'http', scope: ['https://a.test', 'https://b.test'], persistent: false },
  ]);
});

test('an option that DuckDB does not know is named, without the secret', async () => {
  const error = await secretsOf([{ type: 's3', secret: 'hunter2', regoin: 'eu-west-1' }]).catch((error) => error);
  expect(error).toMatchObject({ code: 'SETTINGS_INVALID', message: expect.stringContaining('regoin') });
  expect(error.message).not.toContain('hunter2');
});

test('a password that is an ordinary word is hidden where it is a password, and nowhere else', () => {
  for (const secret of ['orders', 'postgres', '5432', 'Tr0ub4dor&3']) registerSecret(secret);
  const harmless = 'Table main.orders failed at db:5432 for user "postgres": the key of orders is not unique.';
  expect(redact(harmless)).toBe(harmless);
  const echoes = [
    'postgres://me:orders@db',
    'password=orders',
    "SECRET 'orders'",
    '{"token": "5432"}',
    '<AWSAccessKeyId>orders<',
  ];
  for (const echo of [...echoes, 'refused Tr0ub4dor&3'])
    expect(redact(echo)).toBe(echo.replace(/orders|5432|Tr0ub4dor&3/, '***'));
});

test('a secret that fails for a reason that may pass is tried again', async () => {
  const engine = await Engine.open();
  onTestFinished(() => engine.close());
  await engine.load('httpfs');
  const failure = new Error('Invalid Configuration Error: Secret Validation Failure: during `create`');
  const run = vi.spyOn(engine, 'withSession').mockRejectedValueOnce(failure);
  const secrets = [{ type: 's3', key_id: 'id', secret: 'text' }];
  await expect(createSecrets(engine, secrets)).rejects.toMatchObject({ code: 'STORAGE_DENIED', policy: 'retry' });
  expect(run).toHaveBeenCalledOnce();
  await createSecrets(engine, secrets);
});

test('a type of secret that DuckDB does not know is a wrong setting', async () => {
  await expect(secretsOf([{ type: 's4' }])).rejects.toMatchObject({ code: 'SETTINGS_INVALID' });
});

test('a credential chain is set to be asked again, unless the secret says how', () => {
  const chain = { type: 's3', provider: 'credential_chain' };
  expect(withRefresh(chain)).toEqual({ ...chain, refresh: 'auto' });
  for (const secret of [
    { ...chain, REFRESH: 'auto' },
    { ...chain, type: 'azure' },
    { type: 's3', key_id: 'id' },
  ])
    expect(withRefresh(secret)).toBe(secret);
});
