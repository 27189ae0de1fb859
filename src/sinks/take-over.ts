import type { Owner } from '../offsets/cursor.js';
import type { Logger } from '../util/logger.js';

export function logTakeOver(log: Logger, { name, sink }: Owner): void {
  const remedy = `\`lakewake forget --sink ${sink} --pipeline ${name}\` keeps the old name from holding snapshots back.`;
  log.warn({ remedy }, `The mirror was made by sink ${sink}, and now belongs to this one.`);
}
