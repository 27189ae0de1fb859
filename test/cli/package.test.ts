import { cpSync, existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { startProcess } from '../support/cli.js';
import { scratchFolder } from '../support/lake.js';
import { until } from '../support/wait.js';

const SOURCES = [
  'package.json',
  'package-lock.json',
  'tsconfig.json',
  '.gitignore',
  'LICENSE',
  'src',
  'assets',
  'config',
];
const INSTALL = ['install', '--prefer-offline', '--no-audit', '--no-fund'];
const TIME_LIMIT_MS = 900_000;

// npm's own variables would point the inner npm back at this checkout.
const env = Object.fromEntries(
  Object.keys(process.env).flatMap((name) =>
    /^npm_(?!config_(?:registry|cache|cafile))/.test(name) ? [[name, undefined]] : [],
  ),
);

async function succeed(cwd: string, program: string, ...args: string[]) {
  const { code, stdout, stderr } = await startProcess(program, args, { cwd, env: { ...env, TMPDIR: scratchFolder() } })
    .exited;
  expect(code, `${program} ${args.join(' ')}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}

function copyOfSources() {
  const folder = scratchFolder();
  for (const name of SOURCES) cpSync(name, join(folder, name), { recursive: true });
  return folder;
}

async function installed(source: string) {
  const project = join(scratchFolder(), 'a project');
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{ "private": true, "type": "module" }');
  await succeed(project, 'npm', ...INSTALL, source);
  return { project, command: join(project, 'node_modules/.bin/lakewake') };
}

async function expectDemoToRun(project: string, command: string) {
  const output = await succeed(project, command, 'demo');
  expect(output).toContain('price: 12.50 → 1.25');
  expect(output).toContain('main.products: equal, 12 rows');
  return output;
}

test(
  'from npm pack: the demo, what it suggests, the page and the library all work',
  { timeout: TIME_LIMIT_MS },
  async () => {
    const sources = copyOfSources();
    symlinkSync(resolve('node_modules'), join(sources, 'node_modules'));
    await succeed(sources, 'npm', 'pack');
    const { project, command } = await installed(
      join(
        sources,
        readdirSync(sources).find((name) => name.endsWith('.tgz'))!,
      ),
    );

    const [, suggestion] = /^ {2}(node .* history .*)$/m.exec(await expectDemoToRun(project, command))!;
    expect(await succeed(project, 'sh', '-c', suggestion)).toContain('pricing-job');

    const TMPDIR = scratchFolder();
    const demo = startProcess(command, ['demo', '--ui', '--port', '0'], { cwd: project, env: { TMPDIR } });
    const [url] = await until(() => /http:\S+/.exec(demo.stdout), 'the page');
    expect(await (await fetch(url)).text()).toContain('<title>lakewake</title>');
    const head = async () => (await (await fetch(`${url}api/lake`)).json()).head.snapshot_id;
    const first = await head();
    await until(async () => (await head()) > first, 'the lake to change');
    expect(await demo.kill('SIGINT')).toMatchObject({ code: 0 });
    expect(readdirSync(TMPDIR)).toEqual([]);

    const program = `import { changes, run } from 'lakewake'; console.log(typeof changes, typeof run)`;
    expect(await succeed(project, process.execPath, '--input-type=module', '-e', program)).toBe('function function\n');
    for (const file of ['dist/index.d.ts', 'config/lakewake.schema.json']) {
      expect(existsSync(join(project, 'node_modules/lakewake', file)), file).toBe(true);
    }
  },
);

// It builds the package once more, which takes minutes.
test.runIf(process.env.LAKEWAKE_TEST_LONG)('from a git URL: the demo runs', { timeout: TIME_LIMIT_MS }, async () => {
  const sources = copyOfSources();
  const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'The sources']])
    await succeed(sources, 'git', ...identity, ...args);
  const { project, command } = await installed(`git+file://${sources}`);
  await expectDemoToRun(project, command);
});
