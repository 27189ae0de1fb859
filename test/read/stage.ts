import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { defineSettings, type SettingsInput } from '../../src/config/library.js';
import { literal } from '../../src/engine/sql.js';
import { LakeReader } from '../../src/read/reader.js';
import { planUndo } from '../../src/read/undo/undo.js';
import { silentLogger } from '../../src/util/logger.js';
import { closeAfterTest } from '../support/cleanup.js';
import { jsonLines, lakewake } from '../support/cli.js';
import type { TestLake } from '../support/lake.js';

/** Makes one commit with an author and a message, and returns its snapshot. */
export async function commit(lake: TestLake, author: string, message: string, ...statements: string[]) {
  await lake.run('BEGIN', ...statements, `CALL set_commit_message(${literal(author)}, ${literal(message)})`, 'COMMIT');
  return lake.head();
}

/** Runs a command on the lake, which must succeed, and returns its stdout. */
export async function ask(lake: TestLake, ...args: (string | number)[]) {
  const source = args.includes('--config') ? [] : ['--lake', lake.catalog];
  const { code, stdout, stderr } = await lakewake([...args.map(String), ...source]);
  expect(code, stderr).toBe(0);
  return stdout;
}

export async function askJson(lake: TestLake, ...args: (string | number)[]) {
  return jsonLines(await ask(lake, ...args, '--json'));
}

export function settingsFile(lake: TestLake, more: Omit<SettingsInput, 'lake'>) {
  const path = join(lake.folder, 'lakewake.yaml');
  writeFileSync(path, JSON.stringify({ lake: lake.catalog, ...more }));
  return path;
}

export function readerOf(lake: TestLake, more: Omit<SettingsInput, 'lake'> = {}) {
  const reader = new LakeReader(defineSettings({ lake: lake.catalog, ...more }), { log: silentLogger });
  closeAfterTest(() => reader.close());
  return reader;
}

/** What `undo --force` would print, with what it would warn of. */
export async function undoOf(reader: LakeReader, snapshot: number, key?: string[]) {
  const { script, conflicts, notes } = await planUndo(reader, { snapshot, key });
  let sql = '';
  for await (const text of script ?? []) sql += text;
  return { sql, notes, conflicts: conflicts.map(({ snapshotId, rows }) => [snapshotId, rows]) };
}
