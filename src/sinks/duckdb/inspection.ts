import { accessSync, constants, existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { Workspace } from '../../engine/workspace.js';
import { hasCode } from '../../errors/error.js';
import { jsonRow } from '../../events/json-values.js';
import { alias, type Table } from '../../source/schema.js';
import { ok, problem, warning, type Finding } from '../findings.js';
import type { Inspection, SinkContext } from '../sink.js';
import { readOwnPosition, readPosition, refuseCatalog } from './bookkeeping.js';
import { tableExistsError } from './dialect.js';
import { Inventory } from './inventory.js';
import { leftoversOf } from './leftovers.js';
import { hasDatabase, holdFile, withFile, writtenFile } from './mirror-file.js';
import { differenceTo, hasColumns } from './mirror-rows.js';
import type { MirrorOptions } from './settings.js';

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
        const inventory = await new Inventory(session).take();
        for (const table of tables) {
          if (inventory.occupant(table) !== 'theirs') continue;
          const { message, remedy } = tableExistsError(table);
          findings.push(problem(message, remedy));
        }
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
  const workspace = new Workspace(session, 'memory');
  const close = async (): Promise<void> => {
    await workspace.clear().catch(() => undefined);
    await letGo().catch(() => undefined);
    session.close();
  };
  const position = await readPosition(session, context.owner).catch(async (error: unknown) => {
    await close();
    throw error;
  });
  if (!position) return close().then(() => undefined);
  let inventory: Inventory | undefined;
  return {
    position,
    close,
    leftovers: (followed) => leftoversOf(session, followed),
    async compare(table, lakeRows) {
      inventory ??= await new Inventory(session).take();
      if (inventory.occupant(table) !== 'ours') return { mismatch: 'The mirror does not have this table.' };
      if (!(await hasColumns(session, table)))
        return { mismatch: "The mirror's table has other columns or types than the lake's." };
      await workspace.clear();
      const { relation } = await differenceTo(workspace, table, lakeRows);
      return { differences: `SELECT _sign, ${jsonRow(table.columns, alias)} AS _row FROM (${relation})` };
    },
  };
}
