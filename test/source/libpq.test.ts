import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { libpqConnections } from '../../src/source/catalog/libpq.js';
import { runFolder } from '../services/shared.js';

test.each([
  ['postgresql://ann:p%40ss@db:6543/lake?sslmode=disable', { host: 'db', port: 6543, user: 'ann', password: 'p@ss' }],
  ['postgres:///lake?host=%2Frun%2Fpg&user=ann', { host: '/run/pg', port: 5432, user: 'ann' }],
  ['postgres://ann@[::1]/lake?sslmode=disable', { host: '::1', port: 5432 }],
  [`dbname = lake host=db password='it\\'s a=b' sslmode=disable`, { host: 'db', password: "it's a=b" }],
  ['dbname=lake host=db hostaddr=127.0.0.1 sslmode=disable', { host: '127.0.0.1' }],
])('%s', (text, expected) => {
  expect(libpqConnections(text, {})).toMatchObject([{ database: 'lake', ssl: false, ...expected }]);
});

test('each host is tried with TLS and then without, unless sslmode says otherwise', () => {
  const tries = (text: string) => libpqConnections(text, {}).map(({ host, port, ssl }) => [host, port, !!ssl]);
  expect(tries('postgres://a:1,b/lake')).toEqual([
    ['a', 1, true],
    ['a', 1, false],
    ['b', 5432, true],
    ['b', 5432, false],
  ]);
  expect(tries('host=a sslmode=require')).toEqual([['a', 5432, true]]);
  const [{ ssl }] = libpqConnections('host=a sslmode=verify-full', {});
  expect(ssl).toMatchObject({ rejectUnauthorized: true });
  expect(ssl).not.toHaveProperty('checkServerIdentity');
});

test('the string wins over a service, and that over the environment', () => {
  const file = join(mkdtempSync(join(runFolder(), 'service-')), 'services');
  writeFileSync(file, '[other]\nport=1\n\n[lake]\nhost=served\nuser=served\n');
  const env = { PGSERVICEFILE: file, PGHOST: 'env', PGPORT: '7', PGSSLMODE: 'disable' };
  expect(libpqConnections('service=lake user=given', env)).toMatchObject([{ host: 'served', port: 7, user: 'given' }]);
});
