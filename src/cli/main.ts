import { Command, CommanderError, Option } from 'commander';
import { hungCalls } from '../engine/hung-calls.js';
import { explain } from '../errors/error.js';
import { redact } from '../errors/secrets.js';
import { version } from '../util/version.js';
import * as check from './commands/check.js';
import * as copyCatalog from './commands/copy-catalog.js';
import * as demo from './commands/demo.js';
import * as diff from './commands/diff.js';
import * as extensions from './commands/extensions.js';
import * as forget from './commands/forget.js';
import * as history from './commands/history.js';
import * as init from './commands/init.js';
import * as lineage from './commands/lineage.js';
import * as log from './commands/log.js';
import * as pause from './commands/pause.js';
import * as resume from './commands/resume.js';
import * as resync from './commands/resync.js';
import * as rewind from './commands/rewind.js';
import * as run from './commands/run.js';
import * as status from './commands/status.js';
import * as tail from './commands/tail.js';
import * as ui from './commands/ui.js';
import * as undo from './commands/undo.js';
import * as verify from './commands/verify.js';
import { exit } from './exit.js';
import { LOG_FORMATS, LOG_LEVELS, logFailure } from './log.js';
import { drained, OutputClosed } from './output.js';

const EXIT_FAILED = 1;
const EXIT_USAGE = 2;
/** How long a finished command waits for a library's leftover socket or timer. */
const LINGER_MS = 2000;
/** And for a call that it has already given up on. */
const HUNG_LINGER_MS = 200;

/** Runs one command. A command that fails without an error, as `verify` can, sets `process.exitCode` itself. */
export async function main(argv: string[]): Promise<void> {
  // A closed pipe is noticed by the write that meets it.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);
  process.on('uncaughtException', (error) => exit(report(error)));
  try {
    await createProgram().parseAsync(argv);
  } catch (error) {
    process.exitCode = report(error);
  }
  await drained();
  setTimeout(() => exit(), hungCalls() ? HUNG_LINGER_MS : LINGER_MS).unref();
}

function report(error: unknown): number {
  if (error instanceof OutputClosed) return 0;
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT_USAGE;
  const failure = explain(error);
  logFailure(failure);
  return failure.policy === 'usage' ? EXIT_USAGE : EXIT_FAILED;
}

/** Each command's file is light, and imports what it needs when it runs. */
const COMMANDS: Record<string, { register(program: Command): void }[]> = {
  'Get started:': [demo, init, extensions],
  'Deliver changes:': [run, tail, copyCatalog],
  'Look into the past:': [log, history, diff, undo, ui],
  'Operate:': [check, status, verify, lineage, pause, resume, resync, rewind, forget],
};

export function createProgram(): Command {
  const program = new Command('lakewake')
    .description(
      'Change data capture for DuckLake: every insert, update and delete, to Kafka, Postgres, DuckDB, another lake or a webhook.',
    )
    .version(version)
    .addOption(
      new Option('--log-level <level>', 'the least that is logged').choices(LOG_LEVELS).env('LAKEWAKE_LOG_LEVEL'),
    )
    .addOption(
      new Option('--log-format <format>', 'text on a terminal, else json')
        .choices(LOG_FORMATS)
        .env('LAKEWAKE_LOG_FORMAT'),
    )
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(redact(text)) })
    .configureHelp({ showGlobalOptions: true })
    .showHelpAfterError('(add --help for usage)')
    .hook('preAction', () => {
      const { logLevel, logFormat } = program.opts<{ logLevel?: string; logFormat?: string }>();
      if (logLevel) process.env.LAKEWAKE_LOG_LEVEL = logLevel;
      if (logFormat) process.env.LAKEWAKE_LOG_FORMAT = logFormat;
    });
  for (const [heading, commands] of Object.entries(COMMANDS)) {
    program.commandsGroup(heading);
    for (const command of commands) command.register(program);
  }
  return program;
}
