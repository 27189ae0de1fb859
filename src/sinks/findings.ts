import { LakewakeError } from '../errors/error.js';

/** One result of `lakewake check`. */
export interface Finding {
  level: 'ok' | 'warning' | 'error';
  message: string;
  remedy?: string;
}

export const ok = (message: string): Finding => ({ level: 'ok', message });
export const warning = (message: string, remedy?: string): Finding => ({ level: 'warning', message, remedy });
export const problem = (message: string, remedy: string): Finding => ({ level: 'error', message, remedy });

/** An expected error as a finding. Any other is thrown again. */
export function failure(error: unknown, { withCode = true } = {}): Finding {
  if (!(error instanceof LakewakeError)) throw error;
  return problem(withCode ? `${error.code}: ${error.message}` : error.message, error.remedy);
}
