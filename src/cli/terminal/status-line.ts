const ERASE_LINE = '\r\x1b[2K';

let shown = '';

/** Keeps one line of progress below the logs, on a terminal only. Empty text removes it. */
export function showStatus(text: string): void {
  if (!process.stderr.isTTY || text === shown) return;
  shown = text.slice(0, (process.stderr.columns || 80) - 1);
  process.stderr.write(ERASE_LINE + shown);
}

/** Writes whole lines to stderr, above the status line. */
export function writeAboveStatus(lines: string): void {
  process.stderr.write(shown ? ERASE_LINE + lines + shown : lines);
}
