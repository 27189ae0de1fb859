import type { Session } from '../../engine/session.js';
import { Workspace } from '../../engine/workspace.js';
import { LakewakeError } from '../../errors/error.js';
import { DBT_WORKING_TABLE, narrowRules, patternOf, type TableRule } from '../../shape/rules.js';
import type { StreamBatch, StreamPart } from '../../source/batch.js';
import type { Lake } from '../../source/lake.js';
import { snapshotTime, type Point, type Snapshot } from '../../source/position.js';
import { noRows } from '../../source/rows/netting.js';
import { alias, displayName, identityOf, lakeNameOf, nameKey, type Table } from '../../source/schema.js';
import { counterpart, describeShapeChange } from '../column-changes.js';
import { checkKey } from '../find-tables.js';
import type { LakeReader, Reading } from '../reader.js';
import { hasRows } from '../staging.js';
import { batchesBetween, snapshotBefore } from '../walk.js';
import { lakeGuard, nameOfLake, refuseOtherLake } from './lake-guard.js';
import { Reversal, type Conflict, type Rewrite } from './reversal.js';
import { comment, plainLiteral, scriptOf, textOf, type Making, type Piece } from './script.js';

export interface UndoOptions {
  snapshot: Point;
  key?: string[];
  /** The lake that is meant. Another is refused. */
  lakeId?: string;
  /** Of the new commit. */
  author?: string;
  message?: string;
}

export interface Undo {
  snapshot: Snapshot;
  /** The script overwrites these. */
  conflicts: (Conflict & { snapshot: Snapshot | undefined })[];
  /** What the script leaves as it is, or may not put back exactly. */
  notes: string[];
  /** Undefined if no row needs changing. It must be read before the reader is used again. */
  script: AsyncGenerator<string> | undefined;
}

interface Job {
  reversal: Reversal;
  making: Making;
}

/** Works out the SQL that reverses a commit's rows on the lake as it is now. It runs none of it. */
export function planUndo(reader: LakeReader, options: UndoOptions): Promise<Undo> {
  return reader.read(async (reading) => {
    const { lake, session } = reading;
    refuseOtherLake(lake, options.lakeId);
    const snapshot = await lake.resolve(options.snapshot);
    const head = await lake.head();
    const previous = await comparedWith(reading, snapshot, head);
    if (!previous) return { snapshot, conflicts: [], notes: [], script: undefined };
    const chosen = narrowRules(reader.settings.tables, [], options.key);
    if (options.key) await checkKey(reading, chosen, options.key);
    const selected = await reading.planner(chosen).tablesAt(snapshot.id);
    const rules = await wholeTables(reading, selected, snapshot);
    const present = (await lake.tablesAt(head)).map((table) => ({ ...table, key: [] }));
    const batch = await reading.planner(rules).between(previous.id, snapshot.id, { net: false });
    const workspace = new Workspace(session, 'memory');
    const jobs = await jobsOf(workspace, batch, present);
    const notes = notesOf(batch, jobs);
    const now = await reading.planner(chosen).selectedAt(head.id);
    const views = [...selected.map(({ source }) => source), ...now].filter((table) => !!table?.view);
    const shaped = jobs.filter(({ reversal: { target } }) =>
      views.some((table) => table?.id === target.id || (table && nameKey(lakeNameOf(table)) === nameKey(target))),
    );
    for (const { reversal } of shaped)
      notes.push(
        `The script puts back whole rows of ${displayName(reversal.target)}, with what the rules filter or mask.`,
      );

    const pieces: Piece[] = [];
    if (jobs.length) {
      const patterns = [...jobs.map(({ reversal }) => reversal.target), ...batch.parts.map(({ table }) => table)].map(
        patternOf,
      );
      const theirs = reading.planner(narrowRules(rules, [...new Set(patterns)]));
      for await (const later of batchesBetween(theirs, snapshot.id, head.id)) await followAll(jobs, later);
      const history = await lake.historyAtHead();
      for (const { reversal, making } of jobs) {
        const { target } = reversal;
        const contents = making === 'keep' ? await theirs.contentsAt(target, head.id) : noRows(target.columns);
        const rewrite = await reversal.against(contents);
        notes.push(...(await notesOnEqualValues(session, rewrite)));
        if (making !== 'keep' || rewrite.now.rows + rewrite.then.rows > 0)
          pieces.push(
            ...(await scriptOf(workspace, rewrite, {
              making,
              headId: head.id,
              schemaParts: history.schemaPartsOf(target),
            })),
          );
      }
    }
    const conflicts: Undo['conflicts'] = [];
    const hidden = new Set(shaped.flatMap(({ reversal }) => reversal.conflicts));
    for (const conflict of jobs.flatMap(({ reversal }) => reversal.conflicts)) {
      conflicts.push({
        ...conflict,
        ...(hidden.has(conflict) && { examples: [] }),
        snapshot: conflict.snapshotId === undefined ? undefined : await lake.resolve(conflict.snapshotId),
      });
    }
    const script = pieces.length
      ? textOf(session, transaction(lake, snapshot, head, { ...options, notes, pieces }))
      : undefined;
    return { snapshot, conflicts, notes, script };
  });
}

/** After an expiry a snapshot stands for several commits, and undoing it would undo them all. */
async function comparedWith({ lake }: Reading, snapshot: Snapshot, head: Snapshot): Promise<Snapshot | undefined> {
  const previous = await snapshotBefore(lake, snapshot.id);
  if (snapshot.id === 0 || previous?.id === snapshot.id - 1) return previous;
  const range = `The retained snapshots are ${(await lake.oldest()).id} to ${head.id}.`;
  const message = `Snapshot ${snapshot.id - 1} has expired, so what snapshot ${snapshot.id} changed is unknown. ${range}`;
  throw new LakewakeError('POINT_UNKNOWN', message);
}

/** Rules for every table and column but dbt's working tables, whatever the settings leave out, with the keys that the settings give. */
async function wholeTables({ lake }: Reading, selected: Table[], snapshot: Snapshot): Promise<TableRule[]> {
  const keyed = selected.map((table) => table.source ?? table).filter(({ key }) => key.length);
  const tables = [...(await lake.tablesAt(snapshot.id - 1)), ...(await lake.tablesAt(snapshot))];
  return [
    ...[...new Set(tables.filter(({ name }) => !DBT_WORKING_TABLE.test(name)).map(patternOf))].map((match) => ({
      match,
    })),
    ...keyed.map((table) => ({ match: patternOf(lakeNameOf(table)), key: table.key.map(({ name }) => name) })),
  ];
}

async function jobsOf(workspace: Workspace, batch: StreamBatch, present: Table[]): Promise<Job[]> {
  const jobs: Job[] = [];
  for (const part of batch.parts.filter(hasRows)) {
    const { table } = part;
    const shape = batch.shapeChanges.find(({ before }) => before && nameKey(before) === nameKey(table));
    const named = present.find((other) => nameKey(other) === nameKey(table));
    // Old rows that do not fit a table's new columns come first, and the old table then replaces the new one whole.
    if (jobs.some((job) => nameKey(job.reversal.target) === nameKey(table))) continue;
    if (shape?.after && shape.after.id !== table.id) {
      if (named?.id !== shape.after.id) throw cannotReplace(table);
      jobs.push({ reversal: await Reversal.of(workspace, part, table), making: 'replace' });
      continue;
    }
    const wasDropped = shape && !shape.after;
    const itself = wasDropped ? undefined : present.find(({ id }) => id === table.id);
    if (named && itself && named !== itself && !DBT_WORKING_TABLE.test(itself.name)) throw movedSince(table, itself);
    const target = named ?? itself;
    if (!target && !wasDropped) throw goneSince(table);
    jobs.push({ reversal: await Reversal.of(workspace, part, target ?? table), making: target ? 'keep' : 'create' });
  }
  return jobs;
}

function cannotReplace(table: Table): LakewakeError {
  const name = displayName(table);
  const message = `The commit gave ${name} columns that its old rows do not fit, and the table has changed since.`;
  return new LakewakeError('UNDO_IMPOSSIBLE', message, { table: name });
}

function goneSince(table: Table): LakewakeError {
  const name = displayName(table);
  return new LakewakeError('UNDO_IMPOSSIBLE', `A later commit dropped ${name}.`, {
    table: name,
    remedy: 'Undo that commit first; `lakewake log` shows it.',
  });
}

function movedSince(table: Table, now: Table): LakewakeError {
  const name = displayName(table);
  const message = `The commit changed the table that is now ${displayName(now)}, and ${name} is now another, so the rows could belong in either.`;
  return new LakewakeError('UNDO_IMPOSSIBLE', message, { table: name, remedy: '`lakewake diff` shows the rows.' });
}

async function followAll(jobs: Job[], later: StreamBatch): Promise<void> {
  // A rename shows as deletes under one name and inserts under the other, and touches no row.
  const isRenamed = ({ table }: StreamPart): boolean =>
    later.shapeChanges.some(({ before, after }) => before?.id === table.id && !after) &&
    later.shapeChanges.some(({ before, after }) => after?.id === table.id && !before);
  for (const part of later.parts.filter((part) => hasRows(part) && !isRenamed(part))) {
    const job =
      jobs.find(({ reversal }) => nameKey(reversal.target) === nameKey(part.table)) ??
      jobs.find(({ reversal }) => reversal.target.id === part.table.id);
    if (job?.making === 'replace') throw cannotReplace(part.table);
    await job?.reversal.follow(part);
  }
}

function notesOf(batch: StreamBatch, jobs: Job[]): string[] {
  const remade = new Set(
    jobs.filter(({ making }) => making !== 'keep').map(({ reversal }) => nameKey(reversal.target)),
  );
  const kept = batch.shapeChanges.flatMap((change) => {
    const table = (change.after ?? change.before)!;
    const phrases = remade.has(nameKey(table))
      ? []
      : describeShapeChange(change).filter((text) => text !== 'table replaced');
    return phrases.map((phrase) => `Only rows are put back, so this stays: ${displayName(table)}, ${phrase}.`);
  });
  const lost = batch.parts.flatMap(({ table }) => {
    const job = jobs.find(({ reversal: { target } }) => nameKey(target) === nameKey(table) || target.id === table.id);
    const gone =
      job?.making === 'keep' ? table.columns.filter((column) => !counterpart(column, table, job.reversal.target)) : [];
    return gone.map(
      ({ name }) => `${displayName(table)} no longer has the column ${name}, so its cells are not put back.`,
    );
  });
  return [...kept, ...lost];
}

/** The lake's Parquet writer may keep one of two values that compare equal, whatever SQL gives them to it. */
async function notesOnEqualValues(session: Session, { table, then }: Rewrite): Promise<string[]> {
  const notes: string[] = [];
  for (const column of table.columns.filter(({ type }) => /^(?:float|interval)/.test(type))) {
    const value = alias(column);
    const twins = `SELECT count(DISTINCT ${identityOf(column)}) - count(DISTINCT ${value}) FROM ${then.table} WHERE ${value} IS NOT NULL`;
    if (!(await session.count(twins))) continue;
    const example = column.type === 'interval' ? '30 days and 1 month' : '0.0 and -0.0';
    notes.push(
      `${displayName(table)}, column ${column.name}: the lake may store equal values, such as ${example}, as one.`,
    );
  }
  return notes;
}

function transaction(
  lake: Lake,
  snapshot: Snapshot,
  head: Snapshot,
  parts: UndoOptions & { notes: string[]; pieces: Piece[] },
): Piece[] {
  const {
    author = 'lakewake undo',
    message = `Undo snapshot ${snapshot.id}${snapshot.message ? `: ${snapshot.message}` : ''}`,
  } = parts;
  const who = snapshot.author ? ` by ${snapshot.author}` : '';
  return [
    comment(`Undoes snapshot ${snapshot.id}, committed ${snapshotTime(snapshot).toISOString()}${who}.`),
    comment(`Made for the lake ${nameOfLake(lake)} (id ${lake.id}), as of snapshot ${head.id}.`),
    comment('Run it in DuckDB, after USE on that lake.'),
    ...parts.notes.map(comment),
    'BEGIN;\n',
    lakeGuard(lake, head),
    ...parts.pieces,
    `\nCALL set_commit_message(${plainLiteral(author)}, ${plainLiteral(message)});\nCOMMIT;\n`,
  ];
}
