import { Option, type Command } from 'commander';
import { LakewakeError } from '../../errors/error.js';
import type { Undo } from '../../read/undo/undo.js';
import { keyOption, withLakeFlags, withReader, type ReadingFlags } from '../lake-flags.js';
import { print } from '../output.js';
import { parsePoint } from '../point.js';
import { counted, printable } from '../terminal/text.js';

interface Flags extends ReadingFlags {
  force?: boolean;
  author?: string;
  message?: string;
  lakeId?: string;
  fromUi?: string;
}

const CONFLICTS_SHOWN = 20;

function describeConflict({ table, snapshot, rows, examples }: Undo['conflicts'][number]): string {
  const named = examples.length ? `: ${examples.join(', ')}${rows > examples.length ? ' and more' : ''}` : '';
  const which = `${counted(rows, 'row')} of ${table}${named}`;
  if (!snapshot) return printable(`Not found as the commits left them: ${which}`);
  return printable(`Snapshot ${snapshot.id}${snapshot.author ? ` by ${snapshot.author}` : ''} touched ${which}`);
}

/** SQL has no escapes in names, so a terminal is shown them spelled out, and only a file gets them as they are. */
function forStdout(text: string): string {
  return process.stdout.isTTY ? text.split('\n').map(printable).join('\n') : text;
}

export function register(program: Command): void {
  withLakeFlags(program.command('undo'))
    .description("print the SQL that reverses a commit's rows; runs nothing")
    .argument('<snapshot>', 'the commit, as a snapshot id')
    .option('--force', 'print it even if later commits touched the same rows')
    .addOption(keyOption())
    .option('--author <name>', 'the author of the new commit (default: "lakewake undo")')
    .option('-m, --message <text>', 'the message of the new commit')
    .option('--lake-id <id>', 'refuse any other lake than the one with this id')
    .addOption(
      new Option('--from-ui <file>', 'use the settings of a running `lakewake ui`').conflicts(['config', 'lake']),
    )
    .action(async (point: string, given: Flags) => {
      const flags = given.fromUi ? { ...given, ...(await import('../undo-command.js')).takeOver(given.fromUi) } : given;
      const options = { ...flags, snapshot: parsePoint(point) };
      await withReader(flags, async (reader) => {
        const { planUndo } = await import('../../read/undo/undo.js');
        const { snapshot, conflicts, notes, script } = await planUndo(reader, options);
        const lines = conflicts.map(describeConflict);
        if (lines.length > CONFLICTS_SHOWN)
          lines.splice(CONFLICTS_SHOWN, Infinity, `And ${lines.length - CONFLICTS_SHOWN} more.`);
        if (lines.length && !flags.force) {
          const message = [`Later commits touched rows that snapshot ${snapshot.id} changed.`, ...lines].join('\n');
          throw new LakewakeError('UNDO_CONFLICT', message, { snapshot: snapshot.id });
        }
        for (const line of [...lines, ...notes]) reader.log.warn({}, line);
        if (!script)
          return reader.log.warn({}, `Snapshot ${snapshot.id} leaves no row to put back, so there is nothing to undo.`);
        for await (const text of script) await print(forStdout(text));
      });
    });
}
