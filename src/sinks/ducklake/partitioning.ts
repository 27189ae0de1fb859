import type { Session } from '../../engine/session.js';
import { values } from '../../engine/sql.js';
import type { Definitions } from '../../source/definitions.js';
import type { TableName } from '../../source/schema.js';
import { hasOwnTable } from '../attached/bookkeeping.js';
import { foldedName } from '../attached/inventory.js';
import { MIRROR, mirrorTable } from '../attached/mirror-file.js';

const RECORDED = `${MIRROR}._lakewake.partitioning`;

type Keys = TableName & { keys: string };

/** Partitions a target's tables as the lake's, through one transaction. Keys that a user sets stay until the lake's change. */
export class Partitioning {
  readonly #wanted: Map<string, Keys>;
  readonly #set = new Map<string, Keys>();
  #isChanged = false;

  constructor(
    private readonly session: Session,
    { tables }: Definitions,
  ) {
    this.#wanted = new Map(
      tables.map(({ table, partitionKeys }) => [foldedName(table), { ...table, keys: partitionKeys.join(', ') }]),
    );
  }

  async load(): Promise<this> {
    if (!(await hasOwnTable(this.session, 'partitioning'))) return this;
    for (const row of await this.session.rows<Keys>(
      `SELECT schema_name AS schema, table_name AS name, keys FROM ${RECORDED}`,
    ))
      this.#set.set(foldedName(row), row);
    return this;
  }

  /** Notes that a table is gone or new, or has the keys that `former` had. */
  note(table: TableName, former?: TableName): void {
    const keys = former && this.#set.get(foldedName(former))?.keys;
    for (const name of [table, former ?? table]) if (this.#set.delete(foldedName(name))) this.#isChanged = true;
    if (keys) this.#set.set(foldedName(table), { ...table, keys });
  }

  /** A column cannot be dropped while it is a key. DuckLake fails on an insert after a reset, unless new keys are set. */
  async makeWay(table: TableName): Promise<void> {
    if (this.#wanted.get(foldedName(table))?.keys) await this.#resetIfOutdated(table);
  }

  async apply(table: TableName): Promise<void> {
    const wanted = this.#wanted.get(foldedName(table));
    if (!wanted?.keys || wanted.keys === this.#set.get(foldedName(table))?.keys) return;
    await this.session.run(`ALTER TABLE ${mirrorTable(table)} SET PARTITIONED BY (${wanted.keys})`);
    this.#set.set(foldedName(table), wanted);
    this.#isChanged = true;
  }

  /** Sees to the tables that got no rows, and says whether anything has changed. */
  async finish(isOurs: (table: TableName) => boolean): Promise<boolean> {
    for (const table of this.#wanted.values())
      if (isOurs(table)) await (table.keys ? this.apply(table) : this.#resetIfOutdated(table));
    if (!this.#isChanged) return false;
    const rows = [...this.#set.values()].map(({ schema, name, keys }) => [schema, name, keys]);
    await this.session.run(
      `CREATE OR REPLACE TABLE ${RECORDED} (schema_name VARCHAR, table_name VARCHAR, keys VARCHAR)`,
    );
    if (rows.length) await this.session.run(`INSERT INTO ${RECORDED} VALUES ${values(rows)}`);
    return true;
  }

  async #resetIfOutdated(table: TableName): Promise<void> {
    const set = this.#set.get(foldedName(table));
    if (!set || set.keys === this.#wanted.get(foldedName(table))?.keys) return;
    await this.session.run(`ALTER TABLE ${mirrorTable(table)} RESET PARTITIONED BY`);
    this.note(table);
  }
}
