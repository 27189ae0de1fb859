import { LakewakeError } from '../errors/error.js';

/** Silence is counted in looks, so that a process that was frozen does not blame the catalog. */
export const LOOKS = 5;

export function silentCatalog(timeoutMs: number): LakewakeError {
  return new LakewakeError('CATALOG_UNAVAILABLE', `The catalog did not answer for ${timeoutMs / 1000} s.`, {
    remedy: 'Check the catalog, and any pooler or proxy before it. If it is only slow, raise `lake.timeout`.',
  });
}
