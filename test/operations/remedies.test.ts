import { writeFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import os from 'node:os';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { defineSettings } from '../../src/config/library.js';
import { run } from '../../src/daemon/run.js';
import { Engine } from '../../src/engine/engine.js';
import { PostgresStore } from '../../src/offsets/postgres-store.js';
import { PlainConnection } from '../../src/postgres/plain-connection.js';
import { sharedPostgres } from '../services/postgres.js';
import { closeAfterTest } from '../support/cleanup.js';
import { scratchFolder, TestLake } from '../support/lake.js';

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
  syncBuiltinESMExports();
});

/** As in a container that runs as an arbitrary user. */
function withoutHome(account?: { homedir: string }) {
  vi.stubEnv('HOME', undefined);
  vi.spyOn(os, 'userInfo').mockImplementation(() => {
    if (!account) throw new Error('uv_os_get_passwd returned ENOENT');
    return account as never;
  });
  syncBuiltinESMExports();
}

async function loadExtension() {
  const engine = await Engine.open();
  await engine.load('sqlite_scanner').finally(() => engine.close());
}

test("without HOME, extensions are found in the account's own folder", async () => {
  withoutHome({ homedir: os.homedir() });
  vi.stubEnv('LAKEWAKE_EXTENSIONS', scratchFolder());
  await loadExtension();
});

test('a home folder that cannot hold extensions is named, and no other source is advised', async () => {
  const blocked = scratchFolder();
  writeFileSync(join(blocked, '.duckdb'), '');
  withoutHome();
  for (const [home, problem] of [
    [undefined, 'HOME is not set'],
    [join(blocked, 'missing'), 'does not exist'],
    [blocked, 'cannot be written to'],
  ]) {
    vi.stubEnv('HOME', home);
    await expect(loadExtension()).rejects.toMatchObject({
      code: 'EXTENSION_MISSING',
      message: expect.stringContaining(problem!),
      remedy: expect.stringMatching(/^Set HOME/),
    });
  }
});

test('Postgres is reached without a home folder or an account', async () => {
  const { url } = await sharedPostgres();
  withoutHome();
  vi.stubEnv('PGUSER', undefined);
  const connection = new PlainConnection(url);
  closeAfterTest(() => connection.close());
  await connection.query('SELECT');
  await expect(new PlainConnection(url.replace(/\/\/.*@/, '//')).query('SELECT')).rejects.toThrow('names no user');
});

test('a read-only database is not blamed on grants or on an outage', async () => {
  const url = `${await (await sharedPostgres()).createDatabase()}?options=-c%20default_transaction_read_only%3Don`;
  const readOnly = { remedy: expect.stringMatching(/^Point .* at the primary/) };
  const store = new PostgresStore(url, 'public');
  closeAfterTest(() => store.close());
  await expect(store.checkWritable()).rejects.toMatchObject(readOnly);
  const command = { id: 'a', name: 'shop', sink: 'app', command: 'pause' };
  await expect(store.logCommand(command as never)).rejects.toMatchObject(readOnly);

  const lake = await TestLake.create();
  const settings = defineSettings({ lake: lake.catalog, sinks: { app: { type: 'postgres', url } } });
  await expect(run(settings, { once: true, giveUpAfterMs: 0 })).rejects.toMatchObject(readOnly);
});
