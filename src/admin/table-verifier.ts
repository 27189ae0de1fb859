import { unionAll, type Relation } from '../engine/sql.js';
import type { Inspection } from '../sinks/sink.js';
import { findScanFaults } from '../source/diagnosis.js';
import type { Lake } from '../source/lake.js';
import type { Planner } from '../source/planner.js';
import { ExtensionScan } from '../source/scan/extension-scan.js';
import { aliases, displayName, identities, lakeNameOf, type Table } from '../source/schema.js';

export interface Surplus {
  count: number;
  /** The first few, as JSON text. */
  rows: string[];
}

export interface TableVerdict {
  /** As `schema.table`. */
  table: string;
  /** `unconfirmed`: it differs in a way that may be the lake's own fault, and a later snapshot will tell. */
  outcome: 'equal' | 'different' | 'unconfirmed' | 'skipped';
  /** How many rows the lake has, if the sink has them all. */
  rows?: number;
  onlyInLake?: Surplus;
  onlyInSink?: Surplus;
  note?: string;
  /** Set if the lake's own maintenance changed rows, so that a repair could spoil the sink too. */
  lakeAtFault?: 'alone' | 'unclear';
}

type Comparison = Omit<TableVerdict, 'table'>;

const ROWS_SHOWN = 5;

/**
 * Compares a sink's tables with the DuckLake extension's own scan, so that a fault of lakewake's reader cannot hide.
 *
 * The extension's time travel is sometimes wrong, and with some catalog faults so is its scan of the head. So a
 * difference gets a second opinion from lakewake's reader, which is believed only if it agrees with the extension
 * at the head, or the extension is known to be wrong there.
 */
export class TableVerifier {
  readonly #scan: ExtensionScan;

  constructor(
    private readonly lake: Lake,
    private readonly planner: Planner,
    private readonly inspection: Inspection,
  ) {
    this.#scan = new ExtensionScan(lake);
  }

  async verify(table: Table): Promise<TableVerdict> {
    const { tables, split } = this.inspection.position;
    const state = tables.find(({ id }) => id === table.id);
    const verdict = { table: displayName(table) };
    if (state?.copy || split?.tables.some(({ id }) => id === table.id)) {
      return { ...verdict, outcome: 'skipped', note: 'It is still being delivered.' };
    }
    if (state && state.shape?.digest !== table.source?.view?.digest)
      return { ...verdict, outcome: 'different', note: 'It was delivered under other rules than it has now.' };
    const rows = state?.shownRows ?? state?.rows;
    const comparison = await this.#withBlame(table, await this.#confirmed(table, rows));
    return { ...verdict, ...comparison, ...(comparison.outcome === 'equal' && { rows }) };
  }

  async #confirmed(table: Table, deliveredRows: number | undefined): Promise<Comparison> {
    const { snapshotId } = this.inspection.position;
    const faultsBefore = await findScanFaults(this.lake, table);
    const byScan = await this.#compare(table, await this.#scanned(table, snapshotId));
    if (!byScan.onlyInLake) return { ...byScan, note: byScan.note ?? faultsBefore[0] };
    const [fault] = [...faultsBefore, ...(await findScanFaults(this.lake, table))];
    const isHead = (await this.lake.head()).id === snapshotId;
    if (isHead && !fault) return byScan;

    const contents = await this.planner.contentsAt(table, snapshotId);
    const byReader = await this.#compare(table, contents);
    if (byReader.outcome !== 'equal') {
      const missing = (deliveredRows ?? 0) - (await this.#count(contents));
      if (isHead || byReader.onlyInLake?.count || byReader.onlyInSink?.count !== missing) return byReader;
      const note = `A later commit seems to have dated its deletes back to snapshot ${snapshotId}.`;
      return { ...byReader, outcome: 'unconfirmed', note };
    }
    if (fault) return { outcome: 'equal', note: `${fault} So the table was judged by lakewake's own reader.` };
    if (!(await this.#readersAgreeAtHead(table))) return { ...byScan, outcome: 'unconfirmed' };
    const note = `The extension's time travel is wrong for snapshot ${snapshotId}, so this was confirmed at the head.`;
    return { outcome: 'equal', note };
  }

  /** The lake is to blame if the sink comes nearer to it once a faulty flush is taken back. */
  async #withBlame(table: Table, found: Comparison): Promise<Comparison> {
    const size = ({ onlyInLake, onlyInSink }: Comparison): number =>
      (onlyInLake?.count ?? 0) + (onlyInSink?.count ?? 0);
    if (size(found) === 0) return found;
    const { snapshotId } = this.inspection.position;
    const damage = await this.planner.flushDamage(table, snapshotId);
    if (damage.length === 0) return found;
    const snapshots = [...new Set(damage.map((one) => one.snapshotId))].join(', ');
    const flush = `a flush of this sorted table (snapshot ${snapshots})`;
    const swaps = damage.flatMap(({ rows }) => rows ?? []);
    if (swaps.length < damage.length) {
      if (!found.onlyInLake?.count || !found.onlyInSink?.count) return found;
      const note = `The lake may be damaged: ${flush} may have marked other rows deleted than had been.`;
      return { ...found, lakeAtFault: 'unclear', note };
    }
    const signed = `SELECT 1 AS _sign, * FROM (${await this.#scanned(table, snapshotId)})
      UNION ALL BY NAME SELECT * REPLACE (-_sign AS _sign) FROM (${unionAll(swaps)})`;
    const undamaged = `SELECT ${aliases(table.columns)} FROM (${signed})
      QUALIFY row_number() OVER (PARTITION BY ${identities(table.columns).join(', ')})
        <= sum(_sign) OVER (PARTITION BY ${identities(table.columns).join(', ')})`;
    const left = size(await this.#compare(table, undamaged));
    if (left >= size(found)) return found;
    const fault = `${flush} marked other rows deleted than had been`;
    if (left === 0) return { ...found, lakeAtFault: 'alone', note: `The lake is damaged, not the sink: ${fault}.` };
    const note = `The lake is damaged: ${fault}. But ${left} of these rows differ for another reason.`;
    return { ...found, lakeAtFault: 'unclear', note };
  }

  async #readersAgreeAtHead({ id }: Table): Promise<boolean> {
    const head = await this.lake.head();
    const table = (await this.planner.tablesAt(head.id)).find((candidate) => candidate.id === id);
    if (!table) return false;
    const read = await this.planner.contentsAt(table, head.id);
    const both = `SELECT 1 AS _sign, * FROM (${await this.#scanned(table, head.id, { afresh: true })})
      UNION ALL BY NAME SELECT -1 AS _sign, * FROM (${read})`;
    const grouping = identities(table.columns).join(', ');
    return !(await this.#count(`SELECT 1 FROM (${both}) GROUP BY ${grouping} HAVING sum(_sign) <> 0`));
  }

  async #scanned(table: Table, snapshotId: number, options?: { afresh: boolean }): Promise<Relation> {
    const inLake = { ...(table.source ?? table), ...lakeNameOf(table) };
    return this.planner.show(table, await this.#scan.rows(inLake, snapshotId, options));
  }

  #count(relation: Relation): Promise<number> {
    return this.lake.engine.withSession((session) => session.count(`SELECT count(*) FROM (${relation})`));
  }

  async #compare(table: Table, lakeRows: Relation): Promise<Comparison> {
    const result = await this.inspection.compare(table, lakeRows);
    if ('skipped' in result) return { outcome: 'skipped', note: result.skipped };
    if ('mismatch' in result) return { outcome: 'different', note: result.mismatch };
    const sides = await this.lake.engine.withSession((session) =>
      session.rows<{ in_lake: boolean; count: bigint; rows: string[] }>(
        `SELECT _sign > 0 AS in_lake, count(*) AS count, min(_row::VARCHAR, ${ROWS_SHOWN}) AS rows
         FROM (${result.differences}) GROUP BY 1`,
      ),
    );
    if (!sides.length) return { outcome: 'equal' };
    const surplus = (inLake: boolean): Surplus => {
      const side = sides.find(({ in_lake }) => in_lake === inLake);
      return { count: Number(side?.count ?? 0), rows: side?.rows ?? [] };
    };
    return { outcome: 'different', onlyInLake: surplus(true), onlyInSink: surplus(false) };
  }
}
