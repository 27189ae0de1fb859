import { Command, Option } from 'commander';
import { redact } from '../errors/secrets.js';
import { version } from '../version.js';
import * as extensions from './commands/extensions.js';
import * as run from './commands/run.js';
import { LOG_FORMATS, LOG_LEVELS } from './log.js';

/** Each command's file is light, and imports what it needs when it runs. */
const COMMANDS: Record<string, { register(program: Command): void }[]> = {
  'Get started:': [extensions],
  'Deliver changes:': [run],
};

export function createProgram(): Command {
  const program = new Command('lakewake')
    .description('Change data capture for DuckLake: every insert, update and delete, to Kafka, Postgres or DuckDB.')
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
