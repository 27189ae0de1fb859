import { remedyFor, sharedCodes, type CodeEntry, type Policy, type Scope } from './codes.js';
import { redact } from './secrets.js';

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
  readonly policy: Policy;
  readonly scope: Scope;
  readonly context: ErrorContext;
  remedy: string;
  readonly #remedy: string;

  constructor(
    readonly code: ErrorCode,
    message: string,
    { remedy, cause, ...context }: ErrorOptions = {},
  ) {
    super(message, { cause });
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

/** DuckDB gives its errors no codes, so they are told by their text. The first match wins. */
const SYMPTOMS: [RegExp, ErrorCode][] = [
  [/No space left on device|Disk quota exceeded|File too large|max_temp_directory_size/i, 'DISK_FULL'],
  [/Out of Memory Error|failed to pin block|could not allocate block|failed to allocate data/, 'OUT_OF_MEMORY'],
  [/DecryptionTransport::Finalize/, 'FILE_UNSUPPORTED'],
  [
    /HTTP (?:Error.*\b)?40[13]\b|Authentication Failure|ExpiredToken|\.(?:parquet|puffin)\b.*Permission denied/s,
    'STORAGE_DENIED',
  ],
  [/while trying to refresh secret/, 'STORAGE_DENIED'],
  [/HTTP (?:Error.*\b)?404\b/s, 'FILE_UNREADABLE'],
  [/HTTP Error|error for HTTP (?:GET|HEAD)/, 'STORAGE_UNAVAILABLE'],
  [/\.(?:parquet|puffin)\b|Parquet|TProtocolException|thrift|Snappy|ZSTD|Computed AES tag/i, 'FILE_UNREADABLE'],
];

/** A statement that failed in lakewake's own DuckDB, which reads no other files than the lake's and its own. */
export class DuckdbError extends Error {
  readonly code: ErrorCode;

  constructor(cause: unknown) {
    super(messageOf(cause));
    const reason = withoutStatement(this.message);
    this.code = SYMPTOMS.find(([symptom]) => symptom.test(reason))?.[1] ?? 'UNEXPECTED';
  }
}

/** Drops what DuckDB appends to an error: the statement, which may hold keys, a native stack trace, and its own settings. */
function withoutStatement(message: string): string {
  return message
    .replace(/\n+(?:LINE \d+:|Stack Trace:|Possible solutions:).*/s, '')
    .replace(/\s*\n\s*/g, ' ')
    .trim();
}

/** An error's message, on one line and safe to log. */
export function briefly(error: unknown): string {
  return redact(withoutStatement(messageOf(error)));
}

/** The code that an error was given where it arose. Its text counts for nothing. */
export function codeOf(error: unknown): ErrorCode {
  if (error instanceof LakewakeError || error instanceof DuckdbError) return error.code;
  const errno = (error as NodeJS.ErrnoException | undefined)?.code;
  return errno === 'ENOSPC' || errno === 'EDQUOT' || errno === 'EFBIG' ? 'DISK_FULL' : 'UNEXPECTED';
}

/** Any error as a `LakewakeError`, with a message that is safe to log. */
export function explain(error: unknown): LakewakeError {
  if (error instanceof LakewakeError) return error;
  const message = briefly(error);
  // A failed cast or constraint quotes the cell.
  const withoutCells = /(?:Conversion|Constraint) Error/.test(message) ? message.replace(/(['"]).*\1/, '…') : message;
  return new LakewakeError(codeOf(error), withoutCells, { cause: error });
}

/** An error's fields for the log. An unknown one, or one of a user's sink, has its stack, less the message, which may quote a cell. */
export function errorFields({ code, scope, context, remedy, cause, stack }: LakewakeError): Record<string, unknown> {
  const frames = (cause instanceof Error ? cause.stack : stack)?.match(/^ {4}at .*/gm)?.join('\n');
  const hasStack = code === 'UNEXPECTED' || (scope === 'sink' && !!cause);
  return { code, scope, ...context, remedy, ...(hasStack && { stack: frames }) };
}
