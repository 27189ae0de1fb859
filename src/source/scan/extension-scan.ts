import { ident, literal, type Relation } from '../../engine/sql.js';
import { Workspace } from '../../engine/workspace.js';
import type { SchemaHistory } from '../catalog/schema-history.js';
import type { Lake } from '../lake.js';
import { attachPrivateLake, fromPrivateLake, needsStandIn } from '../rows/private-lake.js';
import { alias, type LakeTable } from '../schema.js';
import { COPIED_TABLE, copyTable } from './table-copy.js';

let lakesAttached = 0;

/** The extension loads every table's columns, so one type that it lacks, anywhere, spoils the whole lake. */
export function isAttachable(history: SchemaHistory): boolean {
  const types = history.tableVersions.flatMap(({ id }) => history.columnVersions(id).map(({ type }) => type));
  return history.format.isAttachable && !types.some(needsStandIn);
}

/**
 * Reads tables with the DuckLake extension's own scan, as a second opinion on lakewake's reader. A lake that the
 * extension cannot attach is read through a private copy of one table's catalog.
 */
export class ExtensionScan {
  readonly #workspace: Workspace;
  #attached: { name: string; isCopy: boolean } | undefined;

  constructor(private readonly lake: Lake) {
    this.#workspace = new Workspace(lake.session, 'memory');
  }

  /** A table's rows at a snapshot, as `c<id>`, valid until the next call. With `afresh` it sees the latest commits. */
  async rows(table: LakeTable, snapshotId: number, { afresh = false } = {}): Promise<Relation> {
    if (afresh || this.#attached?.isCopy) await this.#detach();
    const { name, isCopy } = (this.#attached ??= await this.#attach());
    const at = `AS t AT (VERSION => ${snapshotId})`;
    if (isCopy) {
      const plainFiles = await copyTable(this.lake, this.#workspace, { table, snapshotId, catalog: `${name}_catalog` });
      return `SELECT ${fromPrivateLake(table.columns, plainFiles)} FROM ${ident(name, 'main', COPIED_TABLE)} ${at}`;
    }
    const columns = table.columns.map((column) => `t.${ident(column.name)} AS ${alias(column)}`);
    return `SELECT ${columns.join(', ')} FROM ${ident(name, table.schema, table.name)} ${at}`;
  }

  async #attach(): Promise<{ name: string; isCopy: boolean }> {
    const { engine, catalog, paths, metadataSchema } = this.lake;
    await engine.load('ducklake');
    const name = `lakewake_scan_${++lakesAttached}`;
    const target = isAttachable(await this.lake.historyAtHead()) && (await catalog.forExtension());
    if (!target) {
      await attachPrivateLake(this.lake, name, paths.locate([]));
      return { name, isCopy: true };
    }
    const options = [
      'READ_ONLY',
      'CREATE_IF_NOT_EXISTS false',
      `METADATA_SCHEMA ${literal(metadataSchema)}`,
      `DATA_PATH ${literal(paths.locate([]))}`,
      'OVERRIDE_DATA_PATH true',
    ];
    await engine.withSession((session) =>
      session.run(`ATTACH ${literal(`ducklake:${target}`)} AS ${name} (${options.join(', ')})`),
    );
    return { name, isCopy: false };
  }

  async #detach(): Promise<void> {
    if (this.#attached) await this.lake.session.run(`DETACH ${this.#attached.name}`);
    this.#attached = undefined;
    await this.#workspace.clear();
  }
}
