import { appendFileSync, cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import type { StreamDriver } from '../../src/sinks/sink.js';
import type { SinkType } from '../../src/sinks/sink-type.js';
import { startProcess } from '../support/cli.js';
import { parseExactly } from '../support/exact-json.js';
import { scratchFolder, TestLake } from '../support/lake.js';
import { testSinkContract } from '../support/suites/contract.js';

const [sinkCode, registryLine] = [...readFileSync('docs/add-a-sink.md', 'utf8').matchAll(/```ts\n(.*?)```/gs)].map(
  ([, code]) => code,
);
// Inside the project, so that its packages are found.
const folder = mkdtempSync(resolve('.cache/guide-'));
afterAll(() => rmSync(folder, { recursive: true }));

function eventsIn(path: string) {
  const files = readdirSync(path).sort();
  return files
    .flatMap((name) => readFileSync(join(path, name), 'utf8').split('\n').slice(1, -1))
    .map((line) => parseExactly(line));
}

async function jsonlTarget() {
  const file = join(folder, 'jsonl.ts');
  writeFileSync(
    file,
    sinkCode.replace(/from '(\..*)'/g, (_, path) => `from '${resolve('src/sinks', path)}'`),
  );
  const { jsonl }: { jsonl: SinkType } = await import(file);
  const path = scratchFolder();
  const driver = jsonl.driver({ path }, { pipeline: 'test', baseFolder: '/' }) as StreamDriver;
  return { driver, events: async () => eventsIn(path) };
}

describe("the guide's sink keeps the contract", () => testSinkContract(jsonlTarget));

test('with one line in the registry it compiles, and the command can use it', async () => {
  for (const name of ['src', 'tsconfig.json', 'package.json']) cpSync(name, join(folder, name), { recursive: true });
  writeFileSync(join(folder, 'src/sinks/jsonl.ts'), sinkCode);
  appendFileSync(join(folder, 'src/sinks/registry.ts'), registryLine);
  const node = (...args: string[]) => startProcess(process.execPath, args, { cwd: folder }).exited;
  expect(await node(resolve('node_modules/typescript/bin/tsc'))).toMatchObject({ code: 0, stdout: '' });

  const lake = await TestLake.create();
  await lake.run('CREATE TABLE t AS FROM range(25000)');
  const flags = ['--lake', lake.catalog, '--to', 'jsonl:events'];
  expect(await node('dist/cli/bin.cjs', 'run', '--once', ...flags)).toMatchObject({ code: 0 });
  expect(readdirSync(join(folder, 'events'))).toHaveLength(4);
  expect(new Set(eventsIn(join(folder, 'events')).map(({ after }) => after.range)).size).toBe(25_000);
  expect((await node('dist/cli/bin.cjs', 'init', ...flags, '-o', '-')).stdout).toMatch(
    /^ {2}events-[\da-f]{6}: \{ type: jsonl, path: events \}/m,
  );
});
