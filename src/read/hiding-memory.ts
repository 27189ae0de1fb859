import { withInspection } from '../admin/inspect.js';
import type { Settings } from '../config/settings.js';
import { sinkContext } from '../control/sink-context.js';
import { briefly, hasCode } from '../errors/error.js';
import { openStore } from '../offsets/open-store.js';
import { hiddenIn, type Hidden } from '../offsets/record.js';
import { caughtAs } from '../shape/exclusions.js';
import { describeRule, Rules } from '../shape/rules.js';
import { shapeOf } from '../shape/selection.js';
import { couldBeSameLake } from '../source/catalog/lake-identity.js';
import type { SchemaHistory } from '../source/catalog/schema-history.js';
import { countSnapshots } from '../source/catalog/snapshot-search.js';
import type { Lake } from '../source/lake.js';
import type { TableState } from '../source/position.js';
import { silentLogger, type Logger } from '../util/logger.js';

/**
 * Which columns the rules have been hiding. Once a renamed table is rebuilt, an expiry takes its old names from the
 * catalog, and the rules no longer find it. The sinks remember, and so does a reader that has seen the table before.
 */
export class HidingMemory {
  /** Of each rule that hides something of a table which neither the lake nor a sink knows any more. */
  warnings: string[] = [];
  readonly #states = new Map<string, TableState>();
  /** By lake as it was opened, the schema version at which it was last asked. */
  readonly #askedAt = new WeakMap<Lake, number>();
  readonly #hidesAnything: boolean;

  constructor(
    private readonly settings: Settings,
    private readonly options: { log: Logger; signal?: AbortSignal },
  ) {
    const rules = [settings, ...settings.sinks].map(({ tables }) => new Rules(tables));
    this.#hidesAnything = rules.some(({ hasExclusions, hasShaping }) => hasExclusions || hasShaping);
  }

  readonly states = (): TableState[] => [...this.#states.values()];

  async refresh(lake: Lake): Promise<void> {
    if (!this.#hidesAnything) return;
    const head = await lake.head();
    if (this.#askedAt.get(lake) === head.schemaVersion) return;
    const hasExpired = (await lake.catalog.read(countSnapshots)) <= head.id;
    if (hasExpired)
      this.#add(await (this.settings.offsets === 'lake' ? this.#fromRecords(lake) : this.#fromSinks(lake)));
    const history = await lake.historyAtHead();
    await this.#addOwn(history, head.id);
    if (hasExpired) this.#warnOfLostNames(history);
    this.#askedAt.set(lake, head.schemaVersion);
  }

  #add(tables: readonly Hidden[]): void {
    for (const table of tables)
      this.#states.set(JSON.stringify(table), { ...table, key: [], keySetting: [], rows: 0, deadRows: {} });
  }

  #warnOfLostNames({ tableVersions }: SchemaHistory): void {
    const remembered = caughtAs(this.states());
    const lost = [this.settings, ...this.settings.sinks]
      .flatMap(({ tables }) => new Rules(tables).unmatched([...tableVersions, ...remembered]))
      .filter(({ excludeColumns, mask, where, columns }) => excludeColumns?.length || mask || where || columns)
      .map(
        (rule) =>
          `No table matches ${describeRule(rule)}, so it hides nothing. If that table was renamed, bring the rule up to date.`,
      );
    const warnings = [...new Set(lost)];
    for (const warning of warnings) if (!this.warnings.includes(warning)) this.options.log.warn({}, warning);
    this.warnings = warnings;
  }

  async #addOwn(history: SchemaHistory, headId: number): Promise<void> {
    for (const { tables } of [this.settings, ...this.settings.sinks]) {
      const shape = shapeOf(tables, silentLogger, { remembered: this.states });
      try {
        await shape.prepare();
        this.#add(hiddenIn({ tables: [...shape.at(history, headId, []).values()].map(({ state }) => state) }) ?? []);
      } catch (error) {
        // Whoever reads through these rules is told.
        if (!hasCode(error, 'SETTINGS_INVALID')) throw error;
      }
    }
  }

  async #fromRecords(lake: Lake): Promise<Hidden[]> {
    const store = await openStore(lake);
    try {
      const { records } = await store.list();
      return records.flatMap(({ lake_id = lake.id, hidden = [] }) => (couldBeSameLake(lake_id, lake.id) ? hidden : []));
    } catch (error) {
      if (!hasCode(error, 'OFFSETS_DENIED', 'OFFSET_DAMAGED', 'OFFSET_FORMAT_NEWER')) throw error;
      return this.#goWithout(error);
    } finally {
      await store.close();
    }
  }

  async #fromSinks(lake: Lake): Promise<Hidden[]> {
    const found: Hidden[] = [];
    for (const sink of this.settings.sinks) {
      const context = sinkContext(this.settings, sink, lake, this.options);
      const asking = withInspection(sink, context, ({ position }) => hiddenIn(position));
      found.push(...((await asking.catch((error: unknown) => this.#goWithout(error))) ?? []));
    }
    return found;
  }

  #goWithout(error: unknown): Hidden[] {
    const message = 'Cannot ask a sink what it hides, so the rules go only by the names that the lake retains';
    this.options.log.warn({ cause: briefly(error) }, message);
    return [];
  }
}
