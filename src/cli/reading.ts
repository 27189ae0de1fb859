import { constants } from 'node:os';
import { InvalidArgumentError, Option } from 'commander';
import type { LakeReader } from '../read/reader.js';
import { loadSettings, type LakeFlags } from './lake-flags.js';
import { createLogger } from './log.js';
import { stopSignal } from './signals.js';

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
    if (!isEndless) process.exitCode = 128 + constants.signals.SIGINT;
  } finally {
    await reader.close();
  }
}
