import { closeSync, openSync, readSync } from 'node:fs';

const LARGEST_BYTES = 4 * 2 ** 20;

/** Reads a small file as editors save it: UTF-8 or UTF-16, with or without a BOM. Other bytes become U+FFFD. */
export function readTextFile(path: string): string {
  const bytes = readBounded(path);
  const isLittleEndian = (bytes[0] === 0xff && bytes[1] === 0xfe) || (bytes[0] !== 0 && bytes[1] === 0);
  const isBigEndian = (bytes[0] === 0xfe && bytes[1] === 0xff) || (bytes[0] === 0 && !!bytes[1]);
  const pairs = bytes.subarray(0, bytes.length & ~1);
  const text =
    isLittleEndian || isBigEndian ? (isBigEndian ? pairs.swap16() : pairs).toString('utf16le') : bytes.toString();
  return text.replace(/^\uFEFF+/, '');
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
