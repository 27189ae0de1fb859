import { constants } from 'node:fs';
import { chmod, copyFile } from 'node:fs/promises';
import { literal } from '../../engine/sql.js';
import type { Workspace } from '../../engine/workspace.js';
import { LakewakeError } from '../../errors/error.js';
import type { NameMapping } from '../catalog/file-queries.js';
import { isRemote } from '../data-paths.js';
import type { Lake } from '../lake.js';
import type { Column } from '../schema.js';
import { pathLiteral } from '../storage.js';
import { describeFile, editFooter, schemaOfFooter } from './parquet-footer.js';

// DuckDB 1.5 cuts Parquet's TIME(NANOS) and TIMESTAMP(NANOS, UTC) to microseconds as it reads them. In a copy of the
// file, one changed byte of the footer gives such a column a type that it reads whole. No value is rewritten.

interface LocatedFile {
  path: string;
  encryptionKey: string | null;
  mapping: NameMapping[] | undefined;
}

/** How the engine describes a file's column that it would cut, by the lake's type. */
const CUT_TYPES = new Map([
  ['time_ns', /\bTIME\b(?! ZONE)/],
  ['timestamptz_ns', /TIMESTAMP WITH TIME ZONE/],
]);

/** In Thrift's compact form: TIME (7c) or TIMESTAMP (8c), in UTC (11) or not (12), then the unit NANOS. */
const NANOS = Buffer.from('1c3c00000000', 'hex');
const [TIME, TIMESTAMP, IN_UTC, LOCAL] = [0x7c, 0x8c, 0x11, 0x12];
/** No logical type has this number, so a reader sees the plain INT64. */
const UNASSIGNED = 0x9c;

function nanosecondFields(column: Column): Column[] {
  return CUT_TYPES.has(column.type) ? [column] : column.children.flatMap(nanosecondFields);
}

/** Where each logical type in nanoseconds begins. The schema leads the footer, so its come first and in its order. */
function* nanosecondTypes(footer: Buffer): Generator<number, undefined> {
  for (let at = footer.indexOf(NANOS); at >= 0; at = footer.indexOf(NANOS, at + 1)) {
    const [kind = 0, zone = 0] = footer.subarray(at - 2, at);
    if ([TIME, TIMESTAMP].includes(kind) && [IN_UTC, LOCAL].includes(zone)) yield at - 2;
  }
}

async function copyHere({ session }: Workspace, from: string, to: string): Promise<void> {
  if (isRemote(from))
    await session.run(`COPY (SELECT content FROM read_blob(${pathLiteral(from)})) TO ${literal(to)} (FORMAT blob)`);
  else await copyFile(from, to, constants.COPYFILE_FICLONE);
  await chmod(to, 0o600);
}

/** The path at which the engine reads these columns of a data file exactly. A copy lasts as long as the workspace. */
export async function withNanoseconds(
  { lake, workspace }: { lake: Lake; workspace: Workspace },
  { path, encryptionKey, mapping }: LocatedFile,
  columns: readonly Column[],
): Promise<string> {
  const fields = columns.flatMap(nanosecondFields);
  if (fields.length === 0) return path;
  const described = await describeFile(workspace, { path, encryptionKey });
  if (!fields.some(({ type }) => described.some((read) => CUT_TYPES.get(type)?.test(read)))) return path;

  const ids = new Set(fields.map(({ id }) => id));
  const names = mapping?.filter(({ fieldId }) => ids.has(fieldId)).map(({ sourceName }) => sourceName.toLowerCase());
  const copy = workspace.filePath(lake.engine.folder, 'parquet');
  await copyHere(workspace, path, copy);
  await editFooter(copy, encryptionKey, async (footer) => {
    const elements = await schemaOfFooter(workspace, lake.engine.folder, footer);
    const places = [...nanosecondTypes(footer)];
    for (const { name, fieldId } of elements.filter(({ logicalType }) => logicalType.includes('NanoSeconds'))) {
      const at = places.shift();
      if (at === undefined)
        throw new LakewakeError('COLUMN_UNREADABLE', `The nanoseconds of column ${name} in ${path} cannot be read.`);
      if (!(names?.includes(name.toLowerCase()) ?? (fieldId === null || ids.has(fieldId)))) continue;
      if (footer[at] === TIME) footer[at] = UNASSIGNED;
      else footer[at + 1] = LOCAL;
    }
  });
  return copy;
}
