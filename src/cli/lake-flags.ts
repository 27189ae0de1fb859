import { InvalidArgumentError, type Command } from 'commander';
import type { Settings } from '../config/settings.js';

export interface LakeFlags {
  config?: string;
  lake?: string;
}

export interface SinkFlags extends LakeFlags {
  sink?: string;
  to?: string;
}

/** Commander would keep the last of a repeated flag, and drop the others without a word. */
function onlyOnce(value: string, earlier: string | undefined): string {
  if (earlier !== undefined) throw new InvalidArgumentError('Give this flag only once.');
  return value;
}

export function withLakeFlags(command: Command): Command {
  return command
    .option('-c, --config <file>', 'the settings file (default: $LAKEWAKE_CONFIG, or lakewake.yaml)', onlyOnce)
    .option('--lake <catalog>', 'the catalog: postgres:…, sqlite:FILE, quack:HOST or a DuckDB file', onlyOnce);
}

/** Adds `--sink` and `--to`, and the lake's flags if the command lacks them. */
export function withSinkFlags(command: Command): Command {
  return (command.options.some(({ long }) => long === '--lake') ? command : withLakeFlags(command))
    .option('--sink <name>', 'only this sink', onlyOnce)
    .option('--to <target>', 'the sink: a DuckDB file, postgres://… or kafka://host:port', onlyOnce);
}

/**
 * The settings that the flags, the environment and the settings file give. `--sink` leaves only that sink in them,
 * and is an error if they have none of that name.
 */
export async function loadSettings(flags: SinkFlags): Promise<Settings> {
  const { findSettings } = await import('../config/find.js');
  return findSettings(flags, process.env);
}
