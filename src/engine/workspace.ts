import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Session } from './session.js';
import type { Relation } from './sql.js';

let tablesMade = 0;
let filesMade = 0;

/** Working tables, which spill to disk, and working files. They are dropped together. */
export class Workspace {
  #tables: string[] = [];
  readonly #files: string[] = [];

  /** Tables in `memory` are seen by every session. Those in `temp` can be made while a transaction writes elsewhere. */
  constructor(
    readonly session: Session,
    private readonly database: 'memory' | 'temp',
  ) {}

  /** Stores a relation's rows, and returns the table's name and how many there are. */
  async store(relation: Relation): Promise<{ table: string; rows: number }> {
    const table = `${this.database}.main.lakewake_work_${++tablesMade}`;
    this.#tables.push(table);
    const rows = await this.session.count(
      `CREATE ${this.database === 'temp' ? 'TEMP ' : ''}TABLE ${table} AS ${relation}`,
    );
    return { table, rows };
  }

  /** Lends an appender to a table that `store` has made in `memory`. */
  append(table: string, fill: Parameters<Session['append']>[1]): Promise<void> {
    return this.session.append(table.slice(table.lastIndexOf('.') + 1), fill);
  }

  /** A new path in the folder, which `clear` removes. */
  filePath(folder: string, extension: string): string {
    const path = join(folder, `work-${++filesMade}.${extension}`);
    this.#files.push(path);
    return path;
  }

  async clear(): Promise<void> {
    for (const path of this.#files.splice(0)) await rm(path, { force: true });
    const tables = this.#tables;
    this.#tables = [];
    if (tables.length) await this.session.run(tables.map((table) => `DROP TABLE IF EXISTS ${table}`).join('; '));
  }
}
