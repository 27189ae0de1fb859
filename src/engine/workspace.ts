import type { Session } from './session.js';
import type { Relation } from './sql.js';

let tablesMade = 0;

/** Working tables, which spill to disk and are dropped together. */
export class Workspace {
  readonly session: Session;
  readonly #database: 'memory' | 'temp';
  #tables: string[] = [];

  /** Tables in `memory` are seen by every session. Those in `temp` can be made while a transaction writes elsewhere. */
  constructor(session: Session, database: 'memory' | 'temp') {
    this.session = session;
    this.#database = database;
  }

  /** Stores a relation's rows, and returns the table's name and how many there are. */
  async store(relation: Relation): Promise<{ table: string; rows: number }> {
    const table = `${this.#database}.main.lakewake_work_${++tablesMade}`;
    this.#tables.push(table);
    const rows = await this.session.count(
      `CREATE ${this.#database === 'temp' ? 'TEMP ' : ''}TABLE ${table} AS ${relation}`,
    );
    return { table, rows };
  }

  async clear(): Promise<void> {
    const tables = this.#tables;
    this.#tables = [];
    if (tables.length) await this.session.run(tables.map((table) => `DROP TABLE IF EXISTS ${table}`).join('; '));
  }
}
