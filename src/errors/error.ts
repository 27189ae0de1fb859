import { coreCodes } from './codes/core.js';
import { kafkaCodes } from './codes/kafka.js';
import { operationsCodes } from './codes/operations.js';
import { pastCodes } from './codes/past.js';
import { postgresCodes } from './codes/postgres.js';
import type { Policy } from './policy.js';

/** Every error code, with whether it is retried. Codes are stable: scripts and alerts match on them. */
export const errorCodes = { ...coreCodes, ...kafkaCodes, ...postgresCodes, ...operationsCodes, ...pastCodes };

export type ErrorCode = keyof typeof errorCodes;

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
  readonly remedy: string;
  readonly context: ErrorContext;

  constructor(code: ErrorCode, message: string, { remedy, cause, ...context }: ErrorOptions = {}) {
    super(message, { cause });
    this.code = code;
    this.policy = errorCodes[code].policy;
    this.remedy = remedy ?? errorCodes[code].remedy;
    this.context = context;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is LakewakeError {
  return error instanceof LakewakeError && codes.includes(error.code);
}
