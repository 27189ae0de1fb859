import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, test } from 'vitest';
import { serve } from '../services/http.js';
import { sharedKafka, uniquePrefix } from '../services/kafka.js';
import { sharedPostgres } from '../services/postgres.js';
import { startProcess } from '../support/cli.js';
import { TestLake } from '../support/lake.js';
import { until } from '../support/wait.js';

/** The lines of the README's `sh` blocks that run lakewake, as a user with it on PATH would type them. */
function readmeCommands() {
  const blocks = [...readFileSync('README.md', 'utf8').matchAll(/^```sh\n([^]*?)^```/gm)].map(([, block]) => block);
  return blocks
    .flatMap((block) => block.replaceAll('\\\n', ' ').split(/\n| && /))
    .map((line) =>
      line
        .replace(/\s+#.*/, '')
        .replace(/^npx lakewake/, 'lakewake')
        .replace(/^npm run demo/, 'lakewake demo'),
    )
    .filter((line) => line.startsWith('lakewake '));
}

/** What a command that runs until it is stopped prints once it works. Undefined for one that ends by itself. */
function signOfLife(command: string) {
  const [, name] = command.split(' ');
  if (name === 'run' && !/--once|--until/.test(command)) return /Copied a table|"snapshot":\d/;
  if (name === 'tail' && !/--until/.test(command) && (/--follow/.test(command) || !/--after/.test(command)))
    return /orders/;
  return name === 'ui' ? /http:\/\// : undefined;
}

/** Points the README's example servers at real ones. */
async function withRealServers(command: string, database: () => Promise<string>) {
  const postgres = /postgres(?:ql)?:\/\/[^\s'"]+/;
  const kafka = /kafka:\/\/[^\s'"]+/;
  const webhook = /https?:\/\/[^\s'"]+/;
  if (webhook.test(command)) return command.replace(webhook, await serve((_, __, response) => response.end()));
  if (postgres.test(command)) return command.replace(postgres, await database());
  return kafka.test(command) ? command.replace(kafka, `kafka://${await sharedKafka()}`) : command;
}

test("the README's commands work, in order", { timeout: 900_000 }, async () => {
  const lake = await TestLake.create('sqlite-wal');
  await lake.run(
    'CREATE TABLE orders (id BIGINT, status VARCHAR, total DECIMAL(10, 2))',
    `INSERT INTO orders SELECT range, 'open', 12.5 FROM range(50)`,
  );
  for (let id = 0; id < 10; id++) await lake.run(`UPDATE orders SET status = 'paid' WHERE id = ${id}`);
  const script = `#!/bin/sh\nexec '${process.execPath}' '${process.env.LAKEWAKE_TEST_BIN}' "$@"\n`;
  writeFileSync(join(lake.folder, 'lakewake'), script, { mode: 0o755 });
  const env = {
    PATH: `${lake.folder}${delimiter}${process.env.PATH}`,
    LAKEWAKE_NAME: uniquePrefix(),
    TMPDIR: lake.folder,
  };
  let databaseUrl: Promise<string> | undefined;
  const database = () => (databaseUrl ??= sharedPostgres().then((server) => server.createDatabase()));

  const commands = readmeCommands();
  expect(commands).toContain('lakewake demo');
  for (const command of commands) {
    const running = startProcess('sh', ['-c', `exec ${await withRealServers(command, database)}`], {
      cwd: lake.folder,
      env,
    });
    const sign = signOfLife(command);
    if (sign) {
      await until(async () => {
        if (command.includes(' tail')) await lake.run('UPDATE orders SET total = total + 1 WHERE id = 7');
        return sign.test(running.stdout + running.stderr) || running.child.exitCode !== null;
      }, command);
      running.child.kill('SIGINT');
    }
    const { code, stdout, stderr } = await running.exited;
    expect(code, `${command}\n${stdout}${stderr}`).toBe(0);
  }
});
