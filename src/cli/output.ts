/** Whoever read stdout has gone, as `head` does. The command ends quietly. */
export class OutputClosed extends Error {}

/** Writes to stdout, and resolves once the reader has room for more. */
export function print(text: string | Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(text, (error?: NodeJS.ErrnoException | null) => {
      if (!error) resolve();
      else reject(error.code === 'EPIPE' || error.code === 'ERR_STREAM_DESTROYED' ? new OutputClosed() : error);
    });
  });
}

export function printLines(lines: readonly string[]): Promise<void> {
  return print(lines.map((line) => `${line}\n`).join(''));
}

/** Resolves when all that was written has left the process. */
export async function drained(): Promise<void> {
  const busy = [process.stdout, process.stderr].filter((stream) => stream.writableLength > 0);
  await Promise.all(busy.map((stream) => new Promise((resolve) => stream.write('', resolve))));
}
