/**
 * What follows an error.
 * - `retry`: it may pass, so the daemon reconnects and tries again.
 * - `stop`: a person must act, so the sink stops at its last committed offset. Exit code 1.
 * - `usage`: the command or the settings are wrong. Exit code 2.
 */
export type Policy = 'retry' | 'stop' | 'usage';

/** Whose fault it is, and so how much it stops. */
export type Scope = 'table' | 'sink' | 'lake' | 'process';

export interface CodeEntry {
  policy: Policy;
  scope: Scope;
  /** What happened, for the manual. */
  meaning: string;
  /** What to do next. Shown with every error that gives no remedy of its own. */
  remedy: string;
}

function withPolicy(policy: Policy): (meaning: string, remedy: string) => Omit<CodeEntry, 'scope'> {
  return (meaning, remedy) => ({ policy, meaning, remedy });
}

export const retry = withPolicy('retry');
export const stop = withPolicy('stop');
export const usage = withPolicy('usage');

export function scoped<Code extends string>(
  scope: Scope,
  entries: Record<Code, Omit<CodeEntry, 'scope'>>,
): Record<Code, CodeEntry> {
  const withScope = Object.entries<object>(entries).map(([code, entry]) => [code, { ...entry, scope }]);
  return Object.fromEntries(withScope) as Record<Code, CodeEntry>;
}

const SINK_FLAG = '\u{F0003}';

/** A command for a remedy. It gets `--sink` where the sink is known, or it would also act on sinks that are well. */
export function onSink(command: string): string {
  return `\`lakewake ${command}${SINK_FLAG}\``;
}

export function remedyFor(remedy: string, sink?: string): string {
  return remedy.replaceAll(SINK_FLAG, () => (sink === undefined ? '' : ` --sink ${sink}`));
}
