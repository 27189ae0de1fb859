import { ident, values, type Relation } from '../../engine/sql.js';
import type { NameMapping } from '../catalog/file-queries.js';
import type { Lake } from '../lake.js';
import type { FileLife } from '../lifetimes/row-lifetimes.js';
import type { WantedFile } from '../prefetcher.js';
import type { Column } from '../schema.js';
import { extensionForPath } from '../storage.js';
import { attachPrivateLake, COLUMN_FIELDS, columnRows, type Cell } from './private-lake.js';

/** Each new table makes the extension load all of them again, so unused ones are cleared beyond this many. */
const MOST_IDLE_TABLES = 64;
/** Makes the optimizer stream the files through a join, and hash the other side. */
const CLAIMED_ROWS = 1e12;

const COLUMN_LISTS = {
  table: 'table_id, begin_snapshot, schema_id, table_name, path, path_is_relative, table_uuid',
  table_stats: 'table_id, record_count, next_row_id, file_size_bytes',
  column: `table_id, begin_snapshot, ${COLUMN_FIELDS}`,
  column_mapping: 'mapping_id, table_id, type',
  name_mapping: 'mapping_id, column_id, source_name, target_field_id, parent_column, is_partition',
  data_file: `data_file_id, table_id, begin_snapshot, path, path_is_relative, file_format, record_count, file_size_bytes,
    footer_size, row_id_start, encryption_key, mapping_id`,
};

let lakesMade = 0;

/**
 * Decodes data files with a private, in-memory DuckLake that lists only the wanted ones, with no deletes and no
 * statistics. The extension then sees to field ids, nested changes, defaults, name mappings and encryption.
 */
export class ScratchLake {
  readonly #alias = `lakewake_scratch_${++lakesMade}`;
  #attached = false;
  #lastId = 0;
  /** Table ids by the columns that they have. */
  #idle = new Map<string, number[]>();
  #busy: [string, number][] = [];
  /** The tables whose files are listed and still in use. */
  #published = [-1];
  readonly #mappingIds = new Map<string, number>();
  #pending = new Map<keyof typeof COLUMN_LISTS, Cell[][]>();
  #statements: string[] = [];
  #toFetch: WantedFile[] = [];
  readonly #extensions = new Set<string>(['ducklake']);

  constructor(private readonly lake: Lake) {}

  /**
   * A table of the files' rows, valid from `publish` to `release`. Its columns are `c<id>`, and the virtual
   * `filename`, `file_row_number`, `rowid` and `snapshot_id`. No two of the files may have one path.
   */
  tableOf(columns: readonly Column[], files: readonly FileLife[]): Relation {
    const signature = JSON.stringify(columns);
    const tableId = this.#idle.get(signature)?.pop() ?? this.#createTable(columns);
    this.#busy.push([signature, tableId]);
    for (const { file, path, mapping } of files) {
      const mappingId = mapping ? this.#mappingFor(tableId, mapping) : null;
      // A file with no row ids gets some that pair with no other row's.
      const sizes = [
        file.rows,
        file.sizeBytes,
        file.footerBytes,
        file.firstRowId ?? String(2n ** 62n + BigInt(file.id) * 2n ** 32n),
      ];
      this.#add('data_file', [
        ++this.#lastId,
        tableId,
        0,
        path,
        false,
        'parquet',
        ...sizes,
        file.encryptionKey,
        mappingId,
      ]);
      this.#toFetch.push({ path, sizeBytes: file.sizeBytes });
      this.#extensions.add(extensionForPath(path) ?? 'ducklake');
    }
    return ident(this.#alias, 'main', `t${tableId}`);
  }

  async publish(): Promise<void> {
    if (this.#pending.size === 0) return;
    const { engine, session } = this.lake;
    for (const extension of this.#extensions) await engine.load(extension);
    if (!this.#attached) {
      await attachPrivateLake(this.lake, this.#alias, `${engine.folder}/unused/`);
      this.#attached = true;
    }
    const statements = [
      ...this.#statements,
      `DELETE FROM ${this.#catalog('data_file')} WHERE table_id NOT IN (${this.#published.join(', ')})`,
    ];
    for (const [table, rows] of this.#pending) {
      statements.push(`INSERT INTO ${this.#catalog(table)} (${COLUMN_LISTS[table]}) VALUES ${values(rows)}`);
    }
    // The extension reloads tables when the schema version grows, and mappings when the next file id does.
    if (this.#pending.has('table') || this.#pending.has('column_mapping')) {
      const next = ++this.#lastId;
      statements.push(
        `UPDATE ${this.#catalog('snapshot')} SET next_catalog_id = ${next}, next_file_id = ${next}, schema_version = ${next}`,
      );
    }
    this.#pending = new Map();
    this.#statements = [];
    this.#published = [-1, ...this.#busy.map(([, id]) => id)];
    await session.run(statements.join('; '));
    await this.lake.prefetcher.fetch(this.#toFetch.splice(0));
  }

  release(): void {
    for (const [signature, id] of this.#busy) this.#idle.set(signature, [...(this.#idle.get(signature) ?? []), id]);
    this.#busy = [];
    this.#toFetch = [];
    this.#published = [-1];
    // Rows that were never published may define tables that are now idle, so those start afresh too.
    if (this.#pending.size === 0 && [...this.#idle.values()].flat().length <= MOST_IDLE_TABLES) return;
    this.#idle = new Map();
    this.#pending = new Map();
    this.#mappingIds.clear();
    this.#statements = Object.keys(COLUMN_LISTS).map((table) => `DELETE FROM ${this.#catalog(table)}`);
  }

  #createTable(columns: readonly Column[]): number {
    const tableId = ++this.#lastId;
    this.#add('table', [tableId, 0, 0, `t${tableId}`, '', true, crypto.randomUUID()]);
    this.#add('table_stats', [tableId, CLAIMED_ROWS, 0, 0]);
    for (const row of columnRows(columns)) this.#add('column', [tableId, 0, ...row]);
    return tableId;
  }

  #mappingFor(tableId: number, mapping: readonly NameMapping[]): number {
    const signature = JSON.stringify([tableId, mapping]);
    const known = this.#mappingIds.get(signature);
    if (known !== undefined) return known;
    const mappingId = ++this.#lastId;
    this.#mappingIds.set(signature, mappingId);
    this.#add('column_mapping', [mappingId, tableId, 'map_by_name']);
    for (const { id, sourceName, fieldId, parentId, isPartition } of mapping) {
      this.#add('name_mapping', [mappingId, id, sourceName, fieldId, parentId, isPartition]);
    }
    return mappingId;
  }

  #add(table: keyof typeof COLUMN_LISTS, row: Cell[]): void {
    const rows = this.#pending.get(table);
    if (rows) rows.push(row);
    else this.#pending.set(table, [row]);
  }

  #catalog(table: string): string {
    return `${this.#alias}_catalog.ducklake_${table}`;
  }
}
