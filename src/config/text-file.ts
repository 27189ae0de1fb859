import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { closeSync, openSync, readSync } from 'node:fs';

const LARGEST_BYTES = 4 * 2 ** 20;

/** Reads a small file. A BOM says how it is encoded, and without one it is UTF-8. Other bytes become U+FFFD. */
export function readTextFile(path: string): string {
  const text = legacyHookDecode(readBounded(path), 'utf-8');
  if (text.includes('\0')) throw new Error('it is not UTF-8, and has no byte order mark. Save it as UTF-8');
  return text;
}

/** Why `readTextFile` failed, to follow the file's name. */
export function whyUnreadable(error: unknown): string {
  const { code = '', message } = error as NodeJS.ErrnoException;
  return (
    { ENOENT: 'does not exist', EISDIR: 'is a folder', EACCES: 'may not be read' }[code] ?? `cannot be read: ${message}`
  );
}

// A pipe, as in `--config <(…)`, has no size to ask for.
function readBounded(path: string): Buffer {
  const bytes = Buffer.allocUnsafe(LARGEST_BYTES + 1);
  const descriptor = openSync(path, 'r');
  try {
    for (let length = 0; length <= LARGEST_BYTES;) {
      const count = readSync(descriptor, bytes, length, bytes.length - length, null);
      if (count === 0) return bytes.subarray(0, length);
      length += count;
    }
    throw new Error('it is larger than 4 MiB');
  } finally {
    closeSync(descriptor);
  }
}
