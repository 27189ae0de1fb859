import { ident, literal, postgresLiteral } from '../../engine/sql.js';
import { queryUnion, type CatalogView } from '../catalog/catalog.js';
import { readHead } from '../catalog/snapshot-queries.js';
import type { Lake } from '../lake.js';
import type { Head } from '../position.js';
import { listStoredTables, type StoredTable } from './stored-tables.js';

/** Tells a copy from any other database. */
export const COPY_MARK = 'lakewake_catalog_copy';
const FILE = 'lakewake_copy';

interface Held extends StoredTable {
  rows: number;
}

/** What became of a table in one refresh. */
type Change = 'rewritten' | { added: string };

export interface Refreshed {
  head: Head;
  /** How many rows were read from the catalog. */
  rowsRead: number;
  isChanged: boolean;
}

function heldTable(name: string): string {
  return ident('memory', 'main', `held_${name}`);
}

/**
 * Keeps a DuckDB file equal to a lake's catalog. From Postgres it reads only the row versions that are new, and
 * which are left if some have gone. That follows any change, of whatever maintenance. Other catalogs are read whole.
 * After an error, close the lake and make another.
 */
export class CatalogReplica {
  #held = new Map<string, Held>();
  /** No transaction below this was still open at the last read. */
  #horizon: string | undefined;
  #rowsRead = 0;

  constructor(
    private readonly lake: Lake,
    private readonly path: string,
  ) {}

  async refresh(): Promise<Refreshed> {
    const { lake } = this;
    this.#rowsRead = 0;
    const { head, held, changes, horizon } = await lake.catalog.read(async (view) => {
      const head = await readHead(view);
      const tables = await listStoredTables(view, lake.metadataSchema, await lake.history(view, head));
      return {
        head,
        ...(await (view.kind === 'postgres' ? this.#readChanged(view, tables) : this.#readWhole(view, tables))),
      };
    });
    const gone = [...this.#held.keys()].filter((name) => !held.has(name));
    [this.#held, this.#horizon] = [held, horizon];
    const isChanged = changes.size + gone.length > 0;
    if (isChanged) await this.#write(changes, gone);
    return { head, rowsRead: this.#rowsRead, isChanged };
  }

  async #readWhole(
    view: CatalogView,
    tables: StoredTable[],
  ): Promise<{ held: Map<string, Held>; changes: Map<string, Change>; horizon?: string }> {
    const held = new Map<string, Held>();
    for (const table of tables) {
      const rows = await this.#store(
        view,
        heldTable(table.name),
        `SELECT ${table.stored} FROM ${view.table(table.name)}`,
      );
      held.set(table.name, { ...table, rows });
    }
    return { held, changes: new Map(tables.map(({ name }) => [name, 'rewritten'])) };
  }

  async #readChanged(
    view: CatalogView,
    tables: StoredTable[],
  ): Promise<{ held: Map<string, Held>; changes: Map<string, Change>; horizon: string }> {
    const { session } = view;
    const [now] = await view.rows('SELECT (txid_snapshot_xmin(txid_current_snapshot()) % 4294967296)::text AS horizon');
    const isRecent = `age(xmin) <= age('${this.#horizon ?? 0}'::xid)`;
    const version = (name: string): string =>
      `concat(ctid, xmin, ' ', (SELECT pg_relation_filenode(${postgresLiteral(view.table(name))}))) AS _version`;
    const known = tables.filter(({ name, stored }) => this.#held.get(name)?.stored === stored);
    const tallies = await queryUnion(
      view,
      known.map(
        ({ name }) =>
          `SELECT ${postgresLiteral(name)} AS name, count(*) AS total, count(*) FILTER (WHERE ${isRecent}) AS recent FROM ${view.table(name)}`,
      ),
    );
    const [held, changes] = [new Map<string, Held>(), new Map<string, Change>()];
    for (const table of tables) {
      const { name, stored } = table;
      const [local, remote, added] = [heldTable(name), view.table(name), heldTable(`new_${name}`)];
      const select = `SELECT ${stored}, ${version(name)} FROM ${remote}`;
      const tally = tallies.find((row) => row.name === name);
      let rows = tally ? this.#held.get(name)!.rows : -1;
      if (Number(tally?.recent) > 0) {
        await this.#store(view, added, `${select} WHERE ${isRecent}`);
        await session.run(`DELETE FROM ${added} WHERE _version IN (SELECT _version FROM ${local})`);
        const count = await session.run(`INSERT INTO ${local} FROM ${added}`);
        if (count > 0) changes.set(name, { added });
        rows += count;
      }
      if (tally && rows > Number(tally.total)) {
        await this.#store(view, added, `SELECT ${version(name)} FROM ${remote}`);
        rows -= await session.run(`DELETE FROM ${local} WHERE _version NOT IN (SELECT _version FROM ${added})`);
        changes.set(name, 'rewritten');
      }
      if (rows !== Number(tally?.total)) {
        rows = await this.#store(view, local, select);
        changes.set(name, 'rewritten');
      }
      held.set(name, { ...table, rows });
    }
    return { held, changes, horizon: String(now?.horizon) };
  }

  async #store(view: CatalogView, table: string, query: string): Promise<number> {
    const rows = await view.session.count(`CREATE OR REPLACE TABLE ${table} AS ${await view.relation(query)}`);
    this.#rowsRead += rows;
    return rows;
  }

  async #write(changes: Map<string, Change>, gone: string[]): Promise<void> {
    const { session, paths } = this.lake;
    const statements = [...changes].map(([name, change]) => {
      const rows = `SELECT ${this.#held.get(name)!.converted} FROM ${change === 'rewritten' ? heldTable(name) : change.added}`;
      return change === 'rewritten'
        ? `CREATE OR REPLACE TABLE ${ident(FILE, name)} AS ${rows}`
        : `INSERT INTO ${ident(FILE, name)} ${rows}`;
    });
    for (const name of gone) {
      statements.push(`DROP TABLE ${ident(FILE, name)}`);
      await session.run(`DROP TABLE ${heldTable(name)}; DROP TABLE IF EXISTS ${heldTable(`new_${name}`)}`);
    }
    // Run-length encoding takes -0.0 for 0.0.
    await session.run(
      `SET disabled_compression_methods = 'rle'; ATTACH ${literal(this.path)} AS ${FILE} (STORAGE_VERSION 'v1.5.0')`,
    );
    await session.transaction(async () => {
      for (const statement of statements) await session.run(statement);
      // A relative path would start at wherever the copy's reader runs.
      await session.run(`UPDATE ${FILE}.ducklake_metadata SET value = ${literal(paths.locate([]).replace(/\/?$/, '/'))} WHERE key = 'data_path';
        CREATE OR REPLACE TABLE ${FILE}.${COPY_MARK} AS SELECT now() AS copied_at`);
    });
    await session.run(`DETACH ${FILE}`);
  }
}
