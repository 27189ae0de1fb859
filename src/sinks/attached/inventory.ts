import type { Session } from '../../engine/session.js';
import { literal } from '../../engine/sql.js';
import { nameKey, type TableName } from '../../source/schema.js';
import { hasBookkeeping, TABLES } from './bookkeeping.js';
import { MIRROR, mirrorTable } from './mirror-file.js';

/** DuckDB's names ignore the case of ASCII letters, and of no others. */
export function foldedName(table: TableName): string {
  return nameKey(table).replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}

/** What the attached mirror holds, and which of it lakewake created. */
export class Inventory {
  readonly #present = new Map<string, 'table' | 'view'>();
  /** The names as they are recorded. */
  readonly #created = new Map<string, TableName>();
  readonly #indexes = new Map<string, string[]>();
  readonly #new = new Set<string>();

  constructor(private readonly session: Session) {}

  /** Call it outside a transaction: DuckDB's listings visit every attached database, the lake's catalog among them. */
  async take(): Promise<this> {
    const listings = [
      `SELECT 'table' AS kind, schema_name AS schema, table_name AS name, '' AS index, database_name FROM duckdb_tables()`,
      `SELECT 'view', schema_name, view_name, '', database_name FROM duckdb_views()`,
      `SELECT 'index', schema_name, table_name, index_name, database_name FROM duckdb_indexes()`,
    ];
    if (await hasBookkeeping(this.session))
      listings.push(`SELECT 'created', schema_name, table_name, '', '${MIRROR}' FROM ${TABLES}`);
    const rows = await this.session.rows<TableName & { kind: 'table' | 'view' | 'index' | 'created'; index: string }>(
      `SELECT * FROM (${listings.join(' UNION ALL ')}) WHERE database_name = '${MIRROR}'`,
    );
    for (const row of rows) {
      if (row.kind === 'created') this.#created.set(foldedName(row), row);
      else if (row.kind === 'index') this.#indexes.set(foldedName(row), [...this.indexesOn(row), row.index]);
      else this.#present.set(foldedName(row), row.kind);
    }
    return this;
  }

  occupant(table: TableName): 'nothing' | 'ours' | 'theirs' {
    const kind = this.#present.get(foldedName(table));
    if (!kind) return 'nothing';
    return kind === 'table' && this.#created.has(foldedName(table)) ? 'ours' : 'theirs';
  }

  indexesOn(table: TableName): string[] {
    return this.#indexes.get(foldedName(table)) ?? [];
  }

  /** Whether the table was made since the inventory was taken. */
  isNew(table: TableName): boolean {
    return this.#new.has(foldedName(table));
  }

  noteViewGone(view: TableName): void {
    this.#present.delete(foldedName(view));
  }

  /** Drops the table, if lakewake created it. */
  async drop(table: TableName): Promise<void> {
    if (this.occupant(table) === 'ours') await this.session.run(`DROP TABLE ${mirrorTable(table)}`);
    await this.forget(table);
  }

  /** Records that lakewake has no table of this name any more. */
  async forget(table: TableName): Promise<void> {
    const recorded = this.#created.get(foldedName(table));
    if (!recorded) return;
    await this.session.run(
      `DELETE FROM ${TABLES} WHERE schema_name = ${literal(recorded.schema)} AND table_name = ${literal(recorded.name)}`,
    );
    if (this.occupant(table) === 'ours') this.#present.delete(foldedName(table));
    this.#created.delete(foldedName(table));
    this.#indexes.delete(foldedName(table));
  }

  /** Records that lakewake has just created the table, or given it this name. */
  async remember(table: TableName, { isNew = true } = {}): Promise<void> {
    if (isNew) this.#new.add(foldedName(table));
    await this.forget(table);
    await this.session.run(`INSERT INTO ${TABLES} VALUES (${literal(table.schema)}, ${literal(table.name)})`);
    this.#present.set(foldedName(table), 'table');
    this.#created.set(foldedName(table), table);
  }
}
