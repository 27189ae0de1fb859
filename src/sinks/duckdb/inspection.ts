import { accessSync, constants, existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { hasCode } from '../../errors/error.js';
import type { Table } from '../../source/schema.js';
import { readOwnPosition, readPosition, refuseCatalog } from '../attached/bookkeeping.js';
import { inspectAttached, takenNames } from '../attached/inspection.js';
import { hasDatabase, holdFile, withFile } from '../attached/mirror-file.js';
import { ok, problem, warning, type Finding } from '../findings.js';
import type { Inspection, SinkContext } from '../sink.js';
import { writtenFile, type MirrorOptions } from './settings.js';

export function existingFile(options: MirrorOptions): string | undefined {
  return [writtenFile(options), options.path].find(hasDatabase);
}

function nearestExisting(path: string): string {
  return existsSync(path) ? path : nearestExisting(dirname(path));
}

function writability(path: string): Finding {
  try {
    for (const needed of [path, dirname(path)]) accessSync(nearestExisting(needed), constants.W_OK);
    return ok(`${path} can be ${hasDatabase(path) ? 'written' : 'created'}.`);
  } catch {
    return problem(`lakewake may not write ${path}.`, 'Give its user write access to the file and its folder.');
  }
}

export async function checkMirror(context: SinkContext, options: MirrorOptions, tables: Table[]): Promise<Finding[]> {
  refuseCatalog(options.path, context.catalogFile);
  const findings = [writability(options.path)];
  const path = existingFile(options);
  if (!path) return findings;
  try {
    await context.engine.withSession((session) =>
      withFile(session, { path, options: ['READ_ONLY'], signal: context.signal }, async () => {
        await readOwnPosition(session, context);
        findings.push(...(await takenNames(session, tables)));
      }),
    );
  } catch (error) {
    if (!hasCode(error, 'SINK_BUSY')) throw error;
    findings.push(warning(error.message, error.remedy));
  }
  return findings;
}

/** Holds the file for reading until it is closed, so a running daemon waits meanwhile. */
export async function inspectMirror(context: SinkContext, options: MirrorOptions): Promise<Inspection | undefined> {
  const path = existingFile(options);
  if (!path) return undefined;
  const session = await context.engine.connect();
  const letGo = await holdFile(session, { path, options: ['READ_ONLY'], signal: context.signal });
  return inspectAttached(
    session,
    () => readPosition(session, context.owner),
    () => letGo().finally(() => session.close()),
  );
}
