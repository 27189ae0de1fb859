import { lakeCodes } from './codes/lake.js';
import { processCodes } from './codes/process.js';
import { sinkCodes } from './codes/sink.js';
import { tableCodes } from './codes/table.js';
import { remedyFor, type CodeEntry, type Policy, type Scope } from './policy.js';

const sharedCodes = { ...lakeCodes, ...tableCodes, ...sinkCodes, ...processCodes };

/** The registry of sinks adds their codes to this. */
export interface CodeSets {
  shared: keyof typeof sharedCodes;
}

export type ErrorCode = CodeSets[keyof CodeSets];

/** Every error code. Codes are stable: scripts and alerts match on them. */
export const errorCodes = sharedCodes as Record<ErrorCode, CodeEntry>;

export interface ErrorContext {
  /** As `schema.table`. */
  table?: string;
  column?: string;
  /** The row's key as JSON. It is the only row data that an error may carry. */
  key?: string;
  snapshot?: number;
}

export interface ErrorOptions extends ErrorContext {
  remedy?: string;
  cause?: unknown;
}

/** An expected failure: shown without a stack trace, with its code and what to do next. */
export class LakewakeError extends Error {
  override readonly name = 'LakewakeError';
  readonly code: ErrorCode;
  readonly policy: Policy;
  readonly scope: Scope;
  readonly context: ErrorContext;
  remedy: string;
  readonly #remedy: string;

  constructor(code: ErrorCode, message: string, { remedy, cause, ...context }: ErrorOptions = {}) {
    super(message, { cause });
    this.code = code;
    ({ policy: this.policy, scope: this.scope } = errorCodes[code]);
    this.#remedy = remedy ?? errorCodes[code].remedy;
    this.remedy = remedyFor(this.#remedy);
    this.context = context;
  }

  /** Names the sink in the commands of the remedy. */
  forSink(sink: string): this {
    this.remedy = remedyFor(this.#remedy, sink);
    return this;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is LakewakeError {
  return error instanceof LakewakeError && codes.includes(error.code);
}
