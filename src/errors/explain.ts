import { LakewakeError, messageOf, type ErrorCode, type ErrorContext } from './error.js';
import { redact } from './secrets.js';

/** DuckDB gives its errors no codes, so they are told by their text. The first match wins. */
const SYMPTOMS: [RegExp, ErrorCode][] = [
  [
    /No space left on device|ENOSPC|Disk quota exceeded|EDQUOT|File too large|EFBIG|max_temp_directory_size/i,
    'DISK_FULL',
  ],
  [/Out of Memory Error/, 'OUT_OF_MEMORY'],
  [/DecryptionTransport::Finalize/, 'FILE_UNSUPPORTED'],
  [/HTTP (?:Error.*\b)?40[13]\b|Authentication Failure|\.(?:parquet|puffin)\b.*Permission denied/s, 'STORAGE_DENIED'],
  [/HTTP (?:Error.*\b)?404\b/s, 'FILE_UNREADABLE'],
  [/HTTP Error|error for HTTP (?:GET|HEAD)/, 'STORAGE_UNAVAILABLE'],
  [/\.(?:parquet|puffin)\b|Parquet|TProtocolException|thrift|Snappy|ZSTD|Computed AES tag/i, 'FILE_UNREADABLE'],
];

/** Drops what DuckDB appends to an error: the statement, which may hold keys, and a native stack trace. */
export function briefly(error: unknown): string {
  return redact(messageOf(error).split(/\n+(?:LINE \d+:|Stack Trace:)/)[0] ?? '')
    .replace(/\s*\n\s*/g, ' ')
    .trim();
}

/** Gives any error a code, and a message that is safe to log. */
export function explain(error: unknown, context: ErrorContext = {}): LakewakeError {
  if (error instanceof LakewakeError) return error;
  const message = briefly(error);
  const code = SYMPTOMS.find(([symptom]) => symptom.test(message))?.[1] ?? 'UNEXPECTED';
  // A failed cast or constraint quotes the cell.
  const withoutCells = /(?:Conversion|Constraint) Error/.test(message) ? message.replace(/(['"]).*\1/, '…') : message;
  return new LakewakeError(code, withoutCells, { ...context, cause: error });
}
