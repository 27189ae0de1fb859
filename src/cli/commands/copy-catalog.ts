import { resolve } from 'node:path';
import type { Command } from 'commander';
import { literal } from '../../engine/sql.js';
import { loadSettings, withLakeFlags, type LakeFlags } from '../lake-flags.js';
import { createLogger } from '../log.js';
import { printLines } from '../output.js';
import { EXIT_INTERRUPTED, stopSignal } from '../signals.js';
import { printable } from '../terminal/text.js';

export function register(program: Command): void {
  withLakeFlags(program.command('copy-catalog'))
    .description('keep a local copy of the catalog, which DuckDB attaches read-only as the same lake')
    .argument('<file>', 'the DuckDB file to write')
    .option('--follow', 'keep it fresh')
    .action(async (file: string, { follow, ...flags }: LakeFlags & { follow?: boolean }) => {
      const { copyCatalog } = await import('../../admin/copy-catalog.js');
      const [path, signal, log] = [resolve(file), stopSignal(), createLogger()];
      let snapshot: number | undefined;
      await copyCatalog(await loadSettings(flags), {
        path,
        follow,
        log,
        signal,
        onCopied({ head, rowsRead }) {
          if (follow)
            log[snapshot === undefined ? 'info' : 'debug']({ snapshot: head.id, rowsRead }, 'Copied the catalog');
          snapshot = head.id;
        },
      });
      if (follow) return;
      if (snapshot === undefined) return void (process.exitCode = EXIT_INTERRUPTED);
      const attach = `ATTACH ${literal(`ducklake:${path}`)} AS lake (READ_ONLY);`;
      await printLines([`Copied the catalog at snapshot ${snapshot}. In DuckDB:`, `  ${printable(attach)}`]);
    });
}
