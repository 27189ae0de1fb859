import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { give } from '../../src/control/commands.js';
import { literal } from '../../src/engine/sql.js';
import { tryEdit } from '../../src/offsets/file-lock.js';
import { FileStore } from '../../src/offsets/file-store.js';
import { PostgresStore } from '../../src/offsets/postgres-store.js';
import { QuackStore } from '../../src/offsets/quack-store.js';
import { newRecord } from '../../src/offsets/record.js';
import type { Change, OffsetStore } from '../../src/offsets/store.js';
import { parseCatalog, type QuackLocation } from '../../src/source/catalog/location.js';
import { query, sharedPostgres } from '../services/postgres.js';
import { QUACK_TOKEN, startQuack } from '../services/quack.js';
import { runFolder } from '../services/shared.js';

const owner = { name: 'shop', sink: 'app' };
const countUp: Change = (record, now) => ({ ...newRecord(owner, now), snapshot_id: (record?.snapshot_id ?? 0) + 1 });

function closing<Store extends OffsetStore>(store: Store) {
  onTestFinished(() => store.close());
  return store;
}

const newFolder = () => mkdtempSync(join(runFolder(), 'offsets-'));

const places = {
  async file() {
    const catalog = join(newFolder(), 'lake.sqlite');
    const file = `${catalog}.lakewake/shop.app.json`;
    return {
      open: () => new FileStore(catalog),
      isEmpty: async () => readdirSync(join(catalog, '..')).length === 0,
      read: async () => readFileSync(file, 'utf8'),
      write: async (text: string) => writeFileSync(file, text),
    };
  },
  async quack() {
    const server = await startQuack(join(newFolder(), 'server.duckdb'));
    await server.rows('CREATE SCHEMA "odd $1 ""schema"');
    const table = '"odd $1 ""schema".lakewake_offsets';
    const location = parseCatalog({ catalog: server.uri, quack: { token: QUACK_TOKEN } }) as QuackLocation;
    return {
      open: () => closing(new QuackStore(location, 'odd $1 "schema')),
      isEmpty: async () => !(await server.rows(`FROM duckdb_tables()`)).length,
      read: async () => (await server.rows(`SELECT record FROM ${table}`))[0].record as string,
      write: (text: string) => server.rows(`UPDATE ${table} SET record = ${literal(text)}`),
    };
  },
  async postgres() {
    const url = await (await sharedPostgres()).createDatabase();
    await query(url, 'CREATE SCHEMA "odd ""schema"');
    const table = '"odd ""schema".lakewake_offsets';
    return {
      open: () => closing(new PostgresStore(url, 'odd "schema')),
      isEmpty: async () => !(await query(url, `SELECT FROM pg_tables WHERE tablename LIKE 'lakewake%'`)).length,
      read: async () => (await query(url, `SELECT record FROM ${table}`))[0].record,
      write: (text: string) => query(url, `UPDATE ${table} SET record = $1`, [text]),
    };
  },
};

describe.each(['file', 'postgres', 'quack'] as const)('the %s store', (kind) => {
  test('creates nothing until something is written', async () => {
    const place = await places[kind]();
    const store = place.open();
    await store.checkWritable();
    expect((await store.list()).records).toEqual([]);
    expect(await store.commands(5)).toEqual([]);
    expect(await store.update(owner, (record) => record)).toBeUndefined();
    expect(await place.isEmpty()).toBe(true);
  });

  test('loses no update among rivals that start together', async () => {
    const place = await places[kind]();
    const count = async (store: OffsetStore) => {
      for (let round = 0; round < 20; round++) await store.update(owner, countUp);
    };
    await Promise.all([1, 2, 3, 4].map(() => count(place.open())));
    expect((await place.open().list()).records).toMatchObject([{ snapshot_id: 80 }]);
  });

  test('keeps awkward names apart', async () => {
    const store = (await places[kind]()).open();
    const owners = [
      ['a.b', 'c'],
      ['a', 'b.c'],
      ['a', 'B.c'],
      ['../..', "'; --"],
      ['é'.repeat(100), '名'.repeat(100)],
      ['é'.repeat(100), '前'.repeat(100)],
    ].map(([name, sink]) => ({ name, sink }));
    for (const one of owners) await store.update(one, (_, now) => newRecord(one, now));
    const listed = (await store.list()).records.map(({ name, sink }) => ({ name, sink }));
    expect(new Set(listed)).toEqual(new Set(owners));
  });

  test('refuses a newer format, and leaves it as it is', async () => {
    const place = await places[kind]();
    const store = place.open();
    await store.update(owner, countUp);
    await place.write('{"format":2}');
    await expect(store.list()).rejects.toMatchObject({ code: 'OFFSET_FORMAT_NEWER' });
    await expect(store.update(owner, countUp)).rejects.toMatchObject({ code: 'OFFSET_FORMAT_NEWER' });
    expect(await place.read()).toBe('{"format":2}');
  });

  test('does not list around a damaged record, and lets its sink replace it', async () => {
    const place = await places[kind]();
    const store = place.open();
    await store.update(owner, countUp);
    await place.write('');
    await expect(store.list()).rejects.toMatchObject({ code: 'OFFSET_DAMAGED' });
    await store.update(owner, countUp);
    expect((await store.list()).records).toMatchObject([{ snapshot_id: 1 }]);
  });

  test('merges resyncs, lets a rewind replace them, and remembers a forgotten sink', async () => {
    const store = (await places[kind]()).open();
    const record = async () => (await store.list()).records[0];
    await store.update(owner, (_, now) => ({ ...newRecord(owner, now), needed_snapshot_id: 9 }));
    await give(store, owner, { command: 'resync', tables: ['main.a'] });
    await give(store, owner, { command: 'resync', tables: ['main.b'] });
    expect((await record()).pending?.tables).toEqual(['main.a', 'main.b']);
    await give(store, owner, { command: 'rewind', snapshot_id: 4 });
    expect(await record()).toMatchObject({ needed_snapshot_id: 4, pending: { command: 'rewind' } });
    await give(store, owner, { command: 'forget' });
    expect(await record()).toBeUndefined();
    expect((await store.commands(3, owner)).map(({ command }) => command)).toEqual(['forget', 'rewind', 'resync']);
    expect(await store.commands(3, { ...owner, sink: 'other' })).toEqual([]);
  });
});

describe('a file lock', () => {
  test('loses no update among processes', async () => {
    const catalog = join(newFolder(), 'lake.sqlite');
    const script = `
      const { FileStore } = await import('./src/offsets/file-store.ts');
      const { newRecord } = await import('./src/offsets/record.ts');
      const [owner, store] = [{ name: 'shop', sink: 'app' }, new FileStore(process.argv[1])];
      for (let round = 0; round < 500; round++) {
        await store.update(owner, (old, now) => ({ ...newRecord(owner, now), snapshot_id: (old?.snapshot_id ?? 0) + 1 }));
      }`;
    const args = ['--import', 'tsx', '--input-type=module', '-e', script, catalog];
    await Promise.all([1, 2, 3].map(() => promisify(execFile)(process.execPath, args)));
    expect((await new FileStore(catalog).list()).records).toMatchObject([{ snapshot_id: 1500 }]);
    expect(readdirSync(`${catalog}.lakewake`)).toEqual(['shop.app.json']);
  });

  test('is taken from a frozen process, which then cannot commit', () => {
    const file = join(newFolder(), 'record.json');
    const frozenCommitted = tryEdit(file, () => {
      expect(tryEdit(file, () => 'too early')).toBe(false);
      utimesSync(join(`${file}.lock`, readdirSync(`${file}.lock`)[0]), 0, 0);
      expect([tryEdit(file, () => 'rival'), tryEdit(file, () => 'rival')]).toContain(true);
      return 'stale';
    });
    expect([frozenCommitted, readFileSync(file, 'utf8')]).toEqual([false, 'rival']);
  });
});

describe('a place that may not be written', () => {
  const pointsToNone = { code: 'OFFSETS_DENIED', policy: 'stop', remedy: expect.stringContaining('offsets: none') };

  test('beside a file', async () => {
    const catalog = join(newFolder(), 'lake.sqlite');
    writeFileSync(`${catalog}.lakewake`, 'not a folder');
    await expect(new FileStore(catalog).update(owner, countUp)).rejects.toMatchObject(pointsToNone);
  });

  test("does not bring back a lake's folder that has gone", async () => {
    const folder = join(newFolder(), 'lake');
    mkdirSync(folder);
    const store = new FileStore(join(folder, 'lake.sqlite'));
    rmSync(folder, { recursive: true });
    await expect(store.update(owner, countUp)).rejects.toMatchObject({ code: 'CATALOG_UNAVAILABLE' });
  });

  test('in Postgres, until the tables are made and granted', async () => {
    const url = new URL(await (await sharedPostgres()).createDatabase());
    const role = `reader_${url.pathname.slice(-12)}`;
    await query(url.href, `CREATE ROLE ${role} LOGIN PASSWORD 'p'; REVOKE CREATE ON SCHEMA public FROM PUBLIC`);
    const keywords = `host=${url.hostname} port = ${url.port} dbname='${url.pathname.slice(1)}' user=${role} password=p`;
    const store = closing(new PostgresStore(keywords, 'public'));
    await expect(store.checkWritable()).rejects.toMatchObject(pointsToNone);
    await expect(store.update(owner, countUp)).rejects.toMatchObject(pointsToNone);

    await closing(new PostgresStore(url.href, 'public')).update(owner, countUp);
    await query(url.href, `GRANT SELECT, INSERT, UPDATE, DELETE ON lakewake_offsets, lakewake_commands TO ${role}`);
    await store.checkWritable();
    await store.update(owner, countUp);
    expect(await query(url.href, 'SELECT name, sink, snapshot_id FROM lakewake_offsets')).toEqual([
      { ...owner, snapshot_id: '2' },
    ]);

    const readOnly = closing(
      new PostgresStore(`${url.href}?options=-c%20default_transaction_read_only%3Don`, 'public'),
    );
    await expect(readOnly.checkWritable()).rejects.toMatchObject(pointsToNone);
    await expect(readOnly.update(owner, countUp)).rejects.toMatchObject(pointsToNone);
  });
});
