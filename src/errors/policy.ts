/**
 * What follows an error.
 * - `retry`: it may pass, so the daemon reconnects and tries again.
 * - `stop`: a person must act, so the sink stops at its last committed offset. Exit code 1.
 * - `usage`: the command or the settings are wrong. Exit code 2.
 */
export type Policy = 'retry' | 'stop' | 'usage';

export interface CodeEntry {
  policy: Policy;
  /** What happened, for the manual. */
  meaning: string;
  /** What to do next. Shown with every error that gives no remedy of its own. */
  remedy: string;
}

export type CodeTable = Record<string, CodeEntry>;
