import type { Settings, SinkSettings } from '../config/settings.js';
import { isRunningIn, lookUp } from '../control/commands.js';
import { withLakeView, type LakeView } from '../control/lake-view.js';
import { sinkContext } from '../control/sink-context.js';
import type { Policy } from '../errors/codes.js';
import { explain, hasCode, LakewakeError } from '../errors/error.js';
import { startsAfresh } from '../offsets/record.js';
import { plannerFor } from '../shape/selection.js';
import { findBrokenKey } from '../sinks/broken-key.js';
import { ok, warning, type Finding } from '../sinks/findings.js';
import type { SinkContext } from '../sinks/sink.js';
import { probeDataFile } from '../source/diagnosis.js';
import type { Lake } from '../source/lake.js';
import type { Planner } from '../source/planner.js';
import { aliases, displayName, type Table } from '../source/schema.js';
import { silentLogger, type Logger } from '../util/logger.js';
import { retains, withInspection, type CommandOptions } from './inspect.js';
import { rehearse, unrehearsed, type RehearsalFinding } from './rehearse.js';

const REHEARSAL_MS = 10_000;

export interface CheckOptions extends CommandOptions {
  /** How long each sink's rehearsal may take. */
  rehearseForMs?: number;
}

export interface CheckResult extends RehearsalFinding {
  /** `lake`, or a sink's name. */
  subject: string;
  code?: string;
  policy?: Policy;
}

/** Tries what `run` will need, and changes nothing. One fault does not hide the next. */
export function check(settings: Settings, options: CheckOptions): Promise<CheckResult[]> {
  return withLakeView(settings, options, (view) => new Checker(settings, view, options).checkAll());
}

class Checker {
  readonly #results: CheckResult[] = [];
  /** Sinks often share their tables, and a key is tested by reading its table. */
  readonly #testedKeys = new Set<string>();

  constructor(
    private readonly settings: Settings,
    private readonly view: LakeView,
    private readonly options: CheckOptions,
  ) {}

  async checkAll(): Promise<CheckResult[]> {
    // Without a catalog there is nothing else to try, so that error ends the command.
    const head = await this.view.read((lake) => lake.head());
    this.#results.push({ subject: 'lake', ...ok(`The catalog can be read. Its head is snapshot ${head.id}.`) });
    await this.#attempt('lake', () => this.#checkOffsets());
    const { sinks, tables: rules } = this.settings;
    if (!sinks.length) {
      await this.#checkTables('lake', rules);
      const noSink = warning(
        'The settings have no sink, and `run` needs one.',
        'Add one under `sinks:`, or give `--to`.',
      );
      this.#results.push({ subject: 'lake', ...noSink });
    }
    for (const sink of sinks) await this.#checkSink(sink);
    return this.#results;
  }

  async #attempt(subject: string, work: () => Promise<Finding[]>): Promise<void> {
    try {
      this.#results.push(...(await work()).map((finding) => ({ subject, ...finding })));
    } catch (thrown) {
      this.options.signal?.throwIfAborted();
      const error = explain(thrown);
      const { message, remedy, code, policy } = subject === 'lake' ? error : error.forSink(subject);
      this.#results.push({ subject, level: 'error', message, remedy, code, policy });
    }
  }

  async #checkOffsets(): Promise<Finding[]> {
    if (this.settings.offsets === 'none') return [ok('With `offsets: none`, nothing is written beside the lake.')];
    const store = await this.view.store();
    try {
      await store.checkWritable();
    } catch (error) {
      const { sinks } = this.settings;
      if (!hasCode(error, 'OFFSETS_DENIED') || !sinks.length || !sinks.every(({ driver }) => driver.replica))
        throw error;
      return [warning(`${error.message} A DuckDB mirror does without, but then no expiry waits for it.`, error.remedy)];
    }
    await store.list();
    return [ok(`Offsets can be kept in ${store.place}.`)];
  }

  /** Gives the selected tables, or none if the rules do not fit the lake. */
  async #checkTables(subject: string, rules: SinkSettings['tables']): Promise<Table[]> {
    let tables: Table[] = [];
    const log = this.#collecting(subject);
    await this.#attempt(subject, async () => {
      tables = await this.view.read(async (lake) => plannerFor(lake, rules, { log }).tablesAt((await lake.head()).id));
      if (tables.length) return [ok(`Tables selected: ${tables.length}.`)];
      return [warning('No table is selected yet.', 'Check `tables`, if the lake has some.')];
    });
    await this.#attempt(subject, async () => {
      const file = await this.view.read((lake) => probeDataFile(lake, tables));
      return [ok(file ? `A data file can be read: ${file}` : 'There is no data file to try yet.')];
    });
    for (const table of tables) {
      const view = table.source?.view;
      if (view?.filters.length || view?.computed.length)
        await this.#attempt(subject, () =>
          this.view.read((lake) => checkExpressions(lake, plannerFor(lake, rules, { log }), table)),
        );
      const identity = `${table.id}: ${aliases(table.key)} ${view?.digest}`;
      if (!table.key.length || this.#testedKeys.has(identity)) continue;
      this.#testedKeys.add(identity);
      await this.#attempt(subject, () =>
        this.view.read((lake) => checkKey(lake, plannerFor(lake, rules, { log }), table)),
      );
    }
    return tables;
  }

  async #checkSink(sink: SinkSettings): Promise<void> {
    const { name, driver } = sink;
    const errors = (): number => this.#results.filter(({ level }) => level === 'error').length;
    const errorsOfOthers = errors();
    const tables = await this.#checkTables(name, sink.tables);
    const store = await this.view.store();
    const found = await lookUp(store, { name: this.settings.name, sink: name }).catch(() => undefined);
    const log = this.options.log.child({ sink: name });
    const isRunning = isRunningIn(store, this.settings.name);
    const record = found?.record;
    const snapshotInLake = startsAfresh(record) ? undefined : record?.snapshot_id;
    const known = { ...this.options, log, snapshotInLake, offsetStore: store, isRunning };
    const withContext = (work: (lake: Lake, context: SinkContext) => Promise<Finding[]>): Promise<void> =>
      this.#attempt(name, () => this.view.read((lake) => work(lake, sinkContext(this.settings, sink, lake, known))));
    const errorsBefore = errors();
    await withContext(async (_, context) => (await driver.check?.(context, tables)) ?? []);
    // A sink that cannot be reached would only say so again.
    if (errors() === errorsBefore) await withContext((lake, context) => checkPosition(lake, sink, context));
    const limitMs = this.options.rehearseForMs ?? REHEARSAL_MS;
    await this.#attempt(name, async () =>
      errors() > errorsOfOthers
        ? [unrehearsed('the problems above come first.')]
        : rehearse(this.settings, sink, {
            ...known,
            log: this.#collecting(name, 'In the rehearsal: '),
            record,
            limitMs,
          }),
    );
  }

  /** What `run` would only warn of in its log is a finding here. */
  #collecting(subject: string, prefix = ''): Logger {
    const warn: Logger['warn'] = ({ table }, text) => {
      const message = typeof table === 'string' && !text.includes(table) ? `${table}: ${text}` : text;
      const known = this.#results.some((result) => result.subject === subject && result.message.endsWith(message));
      if (!known) this.#results.push({ subject, level: 'warning', message: prefix + message });
    };
    const log: Logger = { ...this.options.log, info: silentLogger.info, warn, child: () => log };
    return log;
  }
}

async function checkPosition(lake: Lake, sink: SinkSettings, context: SinkContext): Promise<Finding[]> {
  const position = await withInspection(sink, context, (inspection) => inspection.position);
  if (!position) return [];
  if (await retains(lake, sink.name, position)) return [ok(`It goes on from snapshot ${position.snapshotId}.`)];
  const remedy =
    sink.driver.kind === 'mirror' ? 'The next run reconciles it.' : 'If the next run stops, run `lakewake resync`.';
  return [warning(`Its snapshot ${position.snapshotId} has expired.`, remedy)];
}

async function checkExpressions(lake: Lake, planner: Planner, table: Table): Promise<Finding[]> {
  const contents = await planner.contentsAt(table, (await lake.head()).id);
  const rows = await lake.session.count(`SELECT count(*) FROM (${contents})`);
  return [ok(`The expressions of ${displayName(table)} work on every row. Rows to deliver: ${rows}.`)];
}

async function checkKey(lake: Lake, planner: Planner, table: Table): Promise<Finding[]> {
  const { id: snapshot } = await lake.head();
  const broken = await findBrokenKey(lake.session, table, await planner.contentsAt(table, snapshot));
  const name = displayName(table);
  if (!broken) return [ok(`The key of ${name} is unique: ${table.key.map((column) => column.name).join(', ')}.`)];
  const fault = broken.hasNull ? 'a NULL in the key' : `duplicate rows: ${broken.rows} share the key`;
  throw new LakewakeError('KEY_VIOLATED', `${name} has ${fault} ${broken.key}.`, {
    table: name,
    key: broken.key,
    snapshot,
    remedy: 'Mend the rows in the lake, or choose a `key` that is unique and never NULL.',
  });
}
