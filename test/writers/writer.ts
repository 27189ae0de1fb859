import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { cached } from '../services/cache.js';
import { ensureProgram, installPackage } from '../services/packages.js';
import { startProcess } from '../support/cli.js';
import { until } from '../support/wait.js';

const run = promisify(execFile);

/** A Python that has the pinned writers, or what another file of requirements lists. */
export async function writersPython(requirements = join(import.meta.dirname, 'requirements.txt')) {
  const python = await ensureProgram('python3');
  const { stdout: version } = await run(python, ['--version']);
  const digest = createHash('sha256').update(version).update(readFileSync(requirements)).digest('hex');
  const venv = await cached(`writers-${digest.slice(0, 12)}`, async (folder) => {
    await run(python, ['-c', 'import ensurepip']).catch(() => installPackage('python3-venv'));
    await run(python, ['-m', 'venv', folder]);
    await run(join(folder, 'bin/python'), ['-m', 'pip', 'install', '--quiet', '-r', requirements]);
  });
  return join(venv, 'bin/python');
}

export interface Step {
  name: string;
  /** By `schema.table`, a Parquet file of the rows that the writer reads back. */
  files: Record<string, string>;
}

/** Runs `scripts/<script>` in `folder`. The writer stands still while each step is handled. */
export async function* stepsOf(script: string, folder: string): AsyncGenerator<Step> {
  const writer = startProcess(await writersPython(), [join(import.meta.dirname, 'scripts', script)], {
    cwd: folder,
    env: {
      DO_NOT_TRACK: '1',
      DBT_SEND_ANONYMOUS_USAGE_STATS: 'false',
      RUNTIME__DLTHUB_TELEMETRY: 'false',
      DLT_DATA_DIR: join(folder, 'dlt'),
      PYTHONDONTWRITEBYTECODE: '1',
    },
  });
  let hasEnded = false;
  void writer.exited.then(() => (hasEnded = true));
  for (let index = 0; ; index++) {
    const line = () => [...writer.stdout.matchAll(/^STEP (.*)\n/gm)][index]?.[1];
    await until(() => line() ?? hasEnded, `step ${index + 1} of ${script}`, 280_000);
    if (!line()) break;
    yield JSON.parse(line());
    writer.child.stdin.write('\n');
  }
  const { code, stdout, stderr } = await writer.exited;
  if (code !== 0) throw new Error(`${script} failed:\n${stdout}\n${stderr}`);
}
