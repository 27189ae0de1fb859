import { InvalidArgumentError, Option, type Command } from 'commander';
import type { Settings } from '../config/settings.js';
import type { LakeReader } from '../read/reader.js';
import { createLogger } from './log.js';
import { EXIT_INTERRUPTED, stopSignal } from './signals.js';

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
    .option(
      '--to <target>',
      'the sink: a DuckDB file, postgres://…, kafka://host:port, https://… or ducklake:…',
      onlyOnce,
    );
}

/**
 * The settings that the flags, the environment and the settings file give. `--sink` leaves only that sink in them,
 * and is an error if they have none of that name.
 */
export async function loadSettings(flags: SinkFlags): Promise<Settings> {
  const { findSettings } = await import('../config/find.js');
  return findSettings(flags, process.env);
}

export interface ReadingFlags extends LakeFlags {
  key?: string[];
  json?: boolean;
}

function columnList(text: string): string[] {
  const names = text.split(',').map((name) => name.trim());
  if (names.includes('')) throw new InvalidArgumentError('Expected column names with commas between them.');
  return names;
}

export function keyOption(): Option {
  return new Option('--key <columns>', 'the columns that identify a row, such as id,region').argParser(columnList);
}

/**
 * Runs a command that only reads the lake. A signal ends it quietly: with exit 0 if that is the only way it can end,
 * and otherwise with 130, since its output is not whole.
 */
export async function withReader(
  flags: LakeFlags,
  work: (reader: LakeReader, signal: AbortSignal) => Promise<void>,
  { isEndless = false } = {},
): Promise<void> {
  const signal = stopSignal();
  const settings = await loadSettings(flags);
  const { LakeReader } = await import('../read/reader.js');
  const reader = new LakeReader(settings, { log: createLogger(), signal });
  try {
    await work(reader, signal);
  } catch (error) {
    if (!signal.aborted) throw error;
    if (!isEndless) process.exitCode = EXIT_INTERRUPTED;
  } finally {
    await reader.close();
  }
}
