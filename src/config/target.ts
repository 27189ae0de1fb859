import { createHash } from 'node:crypto';
import { LakewakeError } from '../errors/error.js';
import { SINK_TYPES, sinkTypeNamed } from '../sinks/lookup.js';

export interface Target {
  /** Comes from the target less its credentials, however it is spelled, and suits a topic or a file name. */
  name: string;
  /** As under `sinks:` in the settings file. */
  settings: Record<string, unknown>;
}

/** Reads what `--to` takes. Without a scheme, it is a DuckDB file. */
export function parseTarget(text: string, workingFolder: string): Target {
  const [, scheme = 'duckdb', rest = text] = /^([a-z][a-z0-9+]+):(.*)$/is.exec(text) ?? [];
  const type = sinkTypeNamed(scheme);
  const parsed = type && SINK_TYPES[type].target?.parse(rest, workingFolder, scheme);
  if (parsed) return { name: nameOf(parsed.label, parsed.identity), settings: { type, ...parsed.settings } };
  const forms = Object.values(SINK_TYPES).flatMap(({ target }) => target?.form ?? []);
  throw new LakewakeError('USAGE', `lakewake has no sink for ${scheme}: targets.`, {
    remedy: `Give ${forms.join(', or ')}.`,
  });
}

/** The readable part may lose characters, so a hash of the whole keeps two targets apart. */
function nameOf(readable: string, identity: string): string {
  const slug = readable
    .replace(/[^A-Za-z0-9]+/g, '-')
    .replace(/^-|-$/g, '')
    .slice(0, 48);
  return `${slug || 'sink'}-${createHash('sha256').update(identity).digest('hex').slice(0, 6)}`;
}
