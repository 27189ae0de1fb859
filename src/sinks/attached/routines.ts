import type { Session } from '../../engine/session.js';
import { ident, values } from '../../engine/sql.js';
import { briefly, messageOf } from '../../errors/error.js';
import type { Definitions, Routine } from '../../source/definitions.js';
import { displayName, type TableName } from '../../source/schema.js';
import { groupBy } from '../../util/grouping.js';
import type { Logger } from '../../util/logger.js';
import { hasOwnTable } from './bookkeeping.js';
import { TryAgain } from './dialect.js';
import type { Inventory } from './inventory.js';
import { MIRROR, mirrorTable } from './mirror-file.js';
import { keyOf, NameCheck } from './routine-names.js';
import { createRoutine, dropRoutine, parseRoutine, type Parsed } from './routine-text.js';

const RECORDED = `${MIRROR}._lakewake.routines`;

/** Any other error is not the definition's fault. */
const CANNOT_WORK =
  /^(?:Binder|Catalog|Parser|Syntax|Conversion|Invalid (?:Input|type)|Mismatch Type|Out of Range|Not implemented|Extension Autoloading|Dependency) Error/;

function textOf({ kind, schema, name, overloads, comment }: Routine): string {
  return JSON.stringify({ kind, schema, name, overloads, comment });
}

/**
 * Keeps a mirror's views and macros those of the lake, through one transaction. `_lakewake.routines` has those that
 * lakewake made, and those that it has warned of. One that someone has since changed is theirs.
 */
export class Routines {
  readonly #wanted: Map<string, Routine>;
  readonly #parsed = new Map<string, Parsed>();
  readonly #ours = new Map<string, Routine>();
  readonly #theirs = new Set<string>();
  /** By `textOf`, whether it was made. */
  #recorded = new Map<string, boolean>();
  readonly #skipped = new Map<Routine, string>();
  #hasMade = false;

  /** `spoilers` lasts through the tries of a batch: why each definition fails that also ends the transaction. */
  constructor(
    private readonly session: Session,
    private readonly inventory: Inventory,
    private readonly definitions: Definitions,
    private readonly spoilers: Map<string, string>,
  ) {
    this.#wanted = new Map(definitions.routines.map((routine) => [keyOf(routine), routine]));
  }

  /** Call it outside a transaction, as `Inventory.take`. */
  async survey(): Promise<void> {
    const { session } = this;
    if (await hasOwnTable(session, 'routines')) {
      const rows = await session.rows<{ text: string; isMade: boolean }>(
        `SELECT definition AS text, is_made AS isMade FROM ${RECORDED}`,
      );
      this.#recorded = new Map(rows.map(({ text, isMade }) => [text, isMade]));
    }
    if (!this.#recorded.size && !this.#wanted.size) return;
    const listed = await session.rows<TableName & { kind: Routine['kind']; sql: string }>(
      `SELECT 'view' AS kind, schema_name AS schema, view_name AS name, sql[:-2] AS sql FROM duckdb_views() WHERE database_name = '${MIRROR}'
       UNION ALL SELECT replace(function_type, '_', ' '), schema_name, function_name, macro_definition FROM duckdb_functions()
       WHERE database_name = '${MIRROR}'`,
    );
    const present = groupBy(listed, keyOf);
    for (const [text, isMade] of this.#recorded) {
      const routine = JSON.parse(text) as Routine;
      const { printed } = isMade ? await parseRoutine(session, routine) : { printed: [] };
      const found = present.get(keyOf(routine));
      const isPrinted = ({ sql }: { sql: string }): boolean =>
        printed.some((body) => sql === body || sql.endsWith(` AS ${body}`));
      if (found?.length === printed.length && found.every(isPrinted)) this.#ours.set(keyOf(routine), routine);
    }
    for (const key of present.keys()) if (!this.#ours.has(key)) this.#theirs.add(key);
    for (const [key, routine] of this.#wanted) this.#parsed.set(key, await parseRoutine(session, routine));
  }

  /** It comes before the tables, since one of those may take a view's name. */
  async dropOutdated(): Promise<void> {
    for (const [key, made] of this.#ours) {
      const wanted = this.#wanted.get(key);
      if (!wanted || textOf(wanted) !== textOf(made)) await this.#drop(made);
    }
  }

  /** It comes after the tables. Each routine is made once all that it names is there. It says whether any has changed. */
  async createMissing(): Promise<boolean> {
    const made = new Set<string>();
    const names = new NameCheck(this.definitions, this.inventory, { parsed: this.#parsed, made, theirs: this.#theirs });
    const waiting = new Map(this.#wanted);
    if (waiting.size) await this.session.run(`USE ${MIRROR}`);
    for (let before = Infinity; waiting.size < before;) {
      before = waiting.size;
      for (const [key, routine] of waiting) {
        const obstacle = this.#obstacleTo(routine, names);
        const problem = obstacle ?? (await this.#make(routine));
        if (problem) this.#skipped.set(routine, problem);
        else if (made.add(key)) this.#skipped.delete(routine);
        if (!obstacle) waiting.delete(key);
      }
    }
    for (const routine of this.#skipped.keys()) if (this.#ours.has(keyOf(routine))) await this.#drop(routine);
    if (this.#wanted.size) await this.session.run('USE memory');
    const record = [...this.#wanted].map(([key, routine]) => [textOf(routine), made.has(key)] as const);
    if (record.length === this.#recorded.size && record.every(([text, isMade]) => this.#recorded.get(text) === isMade))
      return this.#hasMade;
    await this.session.run(`CREATE OR REPLACE TABLE ${RECORDED} (definition VARCHAR, is_made BOOLEAN)`);
    if (record.length) await this.session.run(`INSERT INTO ${RECORDED} VALUES ${values(record)}`);
    return true;
  }

  /** Call it after the commit. */
  warnOfSkipped(log: Logger): void {
    for (const [routine, problem] of this.#skipped) {
      if (this.#recorded.get(textOf(routine)) === false) continue;
      log.warn(
        { [routine.kind === 'view' ? 'view' : 'macro']: displayName(routine) },
        `Skipping the ${routine.kind} ${displayName(routine)}, since ${problem}.`,
      );
    }
  }

  async #drop(routine: Routine): Promise<void> {
    const key = keyOf(routine);
    this.#ours.delete(key);
    if (await this.#try(`drop ${key}`, dropRoutine(routine))) this.#theirs.add(key);
    else if (routine.kind === 'view') this.inventory.noteViewGone(routine);
  }

  /** A view that is there already is bound again, since its tables may have changed. */
  async #make(routine: Routine): Promise<string | undefined> {
    const key = keyOf(routine);
    if (this.#ours.has(key))
      return routine.kind === 'view' ? this.#try(key, `DESCRIBE FROM ${mirrorTable(routine)}`) : undefined;
    const problem = await this.#try(
      key,
      `CREATE SCHEMA IF NOT EXISTS ${ident(MIRROR, routine.schema)}; ${createRoutine(routine)}`,
    );
    this.#hasMade ||= !problem;
    return problem;
  }

  /** Gives DuckDB's objection, if it has one. */
  async #try(name: string, sql: string): Promise<string | undefined> {
    if (this.spoilers.has(name)) return this.spoilers.get(name);
    try {
      return void (await this.session.run(sql));
    } catch (error) {
      if (!CANNOT_WORK.test(messageOf(error))) throw error;
      const problem = `DuckDB refuses it: ${briefly(messageOf(error).split('\n')[0]).replace(/[.!]$/, '')}`;
      await this.session.run('SELECT 1').catch(() => {
        this.spoilers.set(name, problem);
        throw new TryAgain();
      });
      return problem;
    }
  }

  #obstacleTo(routine: Routine, names: NameCheck): string | undefined {
    const key = keyOf(routine);
    const isTaken = routine.kind === 'view' && !this.#ours.has(key) && this.inventory.occupant(routine) !== 'nothing';
    if (isTaken || this.#theirs.has(key)) return 'the mirror has something else of that name';
    return this.#parsed.get(key)!.problem ?? names.obstacleTo(routine);
  }
}
