import { unionAll } from '../engine/sql.js';
import { Workspace } from '../engine/workspace.js';
import { readDataFiles } from './catalog/file-queries.js';
import { readHead } from './catalog/snapshot-queries.js';
import type { Lake } from './lake.js';
import { readDeletes, readInternal } from './lifetimes/births-and-deaths.js';
import { locator } from './lifetimes/compute.js';
import { listFiles } from './lifetimes/listing.js';
import { boundaryOf, readLakeState } from './plan/lake-state.js';
import { displayName, type LakeTable } from './schema.js';

/** A sentence for each fault of the lake that makes the extension's own scan of the table wrong at the head. */
export async function findScanFaults(lake: Lake, table: LakeTable): Promise<string[]> {
  const workspace = new Workspace(lake.session, 'memory');
  try {
    const { history, listing } = await lake.catalog.read(async (view) => {
      const context = await readLakeState(lake, view, workspace);
      const to = boundaryOf(context.head);
      return {
        ...context,
        listing: await listFiles(context, { from: undefined, to, wanted: [{ table: { ...table, columns: [] } }] }),
      };
    });
    const faults: string[] = [];
    const live = [...listing.deleteFiles.values()].map((files) => files.filter(({ end }) => end === Infinity));
    if (live.some((files) => files.length > 1)) {
      faults.push(
        `A data file of ${displayName(table)} has two live delete files, so the DuckLake extension reads its rows twice.`,
      );
    }
    const beside = live.flat().filter(({ dataFileId }) => listing.inlinedDeletes?.files.has(dataFileId));
    const inFiles = await readDeletes(workspace, beside, locator(lake, history));
    const twice = `SELECT count(*) FROM (${unionAll(inFiles)}) f JOIN ${listing.inlinedDeletes?.table} i ON i.file = f.owner AND i.pos = f.pos`;
    if (inFiles.length && (await lake.session.count(twice)) > 0) {
      faults.push(
        `Some deletes of ${displayName(table)} are both inlined and in a delete file, so the DuckLake extension misreads the table until the next flush.`,
      );
    }
    return faults;
  } finally {
    await workspace.clear();
  }
}

/** Reads from the newest live data file of these tables, and returns its path. Undefined if they have none. */
export async function probeDataFile(lake: Lake, tables: readonly LakeTable[]): Promise<string | undefined> {
  const { history, files } = await lake.catalog.read(async (view) => {
    const head = await readHead(view);
    const to = { snapshotId: head.id, nextFileId: head.nextFileId };
    const range = { from: undefined, to, tableIds: tables.map(({ id }) => id) };
    const history = await lake.history(view, head);
    return { history, files: await readDataFiles({ view, history }, range) };
  });
  const newest = files.at(-1);
  if (!newest) return undefined;
  const locate = locator(lake, history);
  if (newest.encryptionKey) await lake.engine.load('httpfs');
  await lake.session.run(`${readInternal([newest], locate, (file) => file.id, 'NULL')} LIMIT 1`);
  return locate(newest);
}
