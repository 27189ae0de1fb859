import type { Logger } from '../logger.js';
import type { Session } from './session.js';
import { ident } from './sql.js';

export async function loadExtension(session: Session, name: string, options: { log: Logger }): Promise<void> {
  options.log.debug({ extension: name }, 'Loading an extension');
  await session.run(`LOAD ${ident(name)}`);
}
