import { readFileSync } from 'node:fs';
import { minVersion, satisfies } from 'semver';
import { expect, test } from 'vitest';
import { lakewake, startProcess } from '../support/cli.js';
import { scratchFolder } from '../support/lake.js';
test('the demo prints no JSON, and what it suggests works as pasted, in any folder', async () => {
  const env = { TMPDIR: scratchFolder() };
  const { code, stdout, stderr } = await lakewake(['demo', '--log-level', 'debug'], { env });
  expect(code).toBe(0);
  expect(stderr).toContain('Delivered a batch');
  expect(stdout + stderr).not.toMatch(/^\{/m);
  const suggestions = [...stdout.matchAll(/^ {2}(\S.*)\n +#/gm)].map(([, command]) => command);
  expect(suggestions).toHaveLength(4);
  for (const command of suggestions.filter((text) => !text.endsWith('--ui'))) {
    const pasted = await startProcess('sh', ['-c', command], { cwd: scratchFolder(), env }).exited;
    expect(pasted, command).toMatchObject({ code: 0, stdout: expect.stringContaining('products') });
  }
});

test('every package that `npm ci` installs takes the oldest Node that lakewake does', () => {
  const { packages } = JSON.parse(readFileSync('package-lock.json', 'utf8'));
  const oldest = minVersion(packages[''].engines.node)!;
  const needsNewer = ([, { engines }]: [string, { engines?: { node?: string } }]) =>
    !satisfies(oldest, engines?.node ?? '*');
  expect(
    Object.entries<object>(packages)
      .filter(needsNewer)
      .map(([name]) => name),
  ).toEqual([]);
});
