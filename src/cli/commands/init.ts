import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Command } from 'commander';
import { LakewakeError } from '../../errors/error.js';
import type { Owner } from '../../offsets/cursor.js';
import type { Lake } from '../../source/lake.js';
import { resolvePath } from '../../util/local-path.js';
import { withReader } from '../lake-flags.js';
import { print, printLines } from '../output.js';
import { showStatus } from '../terminal/status-line.js';
import { counted, printable, shellWord } from '../terminal/text.js';

interface Flags {
  lake?: string;
  to?: string;
  config?: string;
  output?: string;
  force?: boolean;
}

const DEFAULT_FILE = 'lakewake.yaml';

/** A lake that keeps no offsets for this user has no record either. */
async function hasRecord(lake: Lake, owner: Owner): Promise<boolean> {
  const { openStore } = await import('../../offsets/open-store.js');
  const { lookUp } = await import('../../control/commands.js');
  const store = await openStore(lake);
  return lookUp(store, owner)
    .then(
      ({ record }) => !!record,
      () => false,
    )
    .finally(() => store.close());
}

export function register(program: Command): void {
  program
    .command('init')
    .description('look at a lake and write commented settings, with likely keys')
    .option('--lake <catalog>', 'the catalog: postgres:…, sqlite:FILE, quack:HOST or a DuckDB file')
    .option('--to <target>', 'the first sink (default: mirror.duckdb)')
    .option('-c, --config <file>', `the file to write (default: $LAKEWAKE_CONFIG, or ${DEFAULT_FILE})`)
    .option('-o, --output <file>', 'the same, and - is stdout; --config then names settings to read the lake with')
    .option('--force', 'overwrite the file')
    .action(async (flags: Flags) => {
      const file = flags.output ?? flags.config ?? (process.env.LAKEWAKE_CONFIG || DEFAULT_FILE);
      const path = resolvePath(file, process.cwd());
      const source = {
        config: flags.output && flags.config,
        lake: flags.lake ?? (process.env.LAKEWAKE_LAKE || undefined),
      };
      if (file !== '-' && !flags.force && existsSync(path)) {
        throw new LakewakeError('USAGE', `${file} exists already.`, {
          remedy: 'Pass --force to overwrite it, or --output FILE.',
        });
      }
      await withReader(source, async (reader) => {
        const { parseTarget } = await import('../../config/target.js');
        const { profileLake } = await import('../init/profile.js');
        const { settingsText } = await import('../init/settings-text.js');
        const target = flags.to === undefined ? undefined : parseTarget(flags.to, process.cwd());
        const findings = await reader.read(async (reading) => ({
          location: reading.lake.location,
          isTargetFed: target && (await hasRecord(reading.lake, { name: reader.settings.name, sink: target.name })),
          profile: await profileLake(reading, (index, count) =>
            showStatus(`Looking for keys: table ${index + 1} of ${count}`),
          ),
        }));
        showStatus('');
        const { text, needed } = settingsText({
          ...findings,
          settings: reader.settings,
          target,
          folder: dirname(path),
        });
        if (file === '-') return print(text);
        await mkdir(dirname(path), { recursive: true });
        await writeFile(path, text, { flag: flags.force ? 'w' : 'wx' });
        const { tables } = findings.profile;
        const flag = file === DEFAULT_FILE ? '' : ` --config ${shellWord(printable(file))}`;
        await printLines([
          `Wrote ${printable(file)}: ${counted(tables.length, 'table')}, ${tables.filter(({ key }) => key?.isSure).length} with a key.`,
          ...needed.map(
            (variable) => `It holds no password: set ${variable}, spelled as it was in the connection string.`,
          ),
          `Read it over, then run \`lakewake check${flag}\` and \`lakewake run${flag}\`.`,
        ]);
      });
    });
}
