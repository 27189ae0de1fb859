import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { shop } from '../operations/pipeline.js';
import { lakewake } from '../support/cli.js';
import { TestLake } from '../support/lake.js';

test("neither `check` nor `run` takes a lake's catalog for a mirror", async () => {
  const [lake, other] = [await TestLake.create('duckdb'), await TestLake.create('duckdb')];
  await lake.run('CREATE TABLE t AS SELECT 1 AS id');
  for (const each of [lake, other]) each.close();
  const bytes = readFileSync(other.catalog);
  for (const [target, code, text] of [
    [lake.catalog, 2, "is the lake's own catalog"],
    [other.catalog, 1, 'is the catalog of a DuckLake'],
  ] as const) {
    for (const command of [['check'], ['run', '--once']]) {
      const result = await lakewake([...command, '--lake', lake.catalog, '--to', target]);
      expect([result.code, result.stdout + result.stderr]).toEqual([code, expect.stringContaining(text)]);
    }
  }
  expect(readFileSync(other.catalog).equals(bytes)).toBe(true);
});

test('a sink may be renamed, but two cannot share a file', async () => {
  const { lake, cli, ok, start, configure, sinkWhen, dumpMirror } = await shop();
  const nameIt = (name: string) => configure({ sinks: { [name]: { type: 'duckdb', path: 'mirror.duckdb' } } });
  const expectRefusal = async (owner: string) => {
    for (const command of [['check'], ['run', '--once']]) {
      const { code, stdout, stderr } = await cli(...command);
      expect([code, stdout + stderr]).toEqual([1, expect.stringContaining(`is the mirror of sink ${owner}`)]);
    }
  };
  const daemon = start();
  await sinkWhen(({ snapshot_id }) => snapshot_id === 2);
  nameIt('renamed');
  await expectRefusal('laptop');
  expect(await daemon.kill()).toMatchObject({ code: 0, stderr: expect.not.stringContaining('FENCED') });

  const { stderr } = await cli('run', '--once');
  expect(stderr).toContain('lakewake forget --sink laptop');
  expect(stderr).not.toContain('Copied');
  nameIt('laptop');
  await expectRefusal('renamed');
  nameIt('renamed');
  await lake.run('DELETE FROM orders WHERE id < 30');
  await ok('run', '--once');
  expect(await dumpMirror()).toEqual(await lake.dump());
});
