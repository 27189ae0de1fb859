import { requireSinks, type Settings, type SinkSettings } from '../config/settings.js';
import { withLakeView } from '../control/lake-view.js';
import { LakewakeError } from '../errors/error.js';
import { parseConnectionString } from '../postgres/connection-string.js';
import { compileRule } from '../shape/rules.js';
import { plannerFor } from '../shape/selection.js';
import type { Dataset } from '../sinks/sink.js';
import type { CatalogLocation } from '../source/catalog/location.js';
import { displayName, lakeNameOf, type Column, type LakeTable, type Mask, type Table } from '../source/schema.js';
import { nearest } from '../util/nearest.js';
import type { CommandOptions } from './inspect.js';

/** One column of a sink, and the lake's columns that it is made of. */
export interface ColumnFlow {
  column: Column;
  from: string[];
  mask?: Mask;
  expression?: string;
}

/** Where one table of the lake goes in one sink. */
export interface TableFlow {
  sink: string;
  source: Dataset & { table: LakeTable };
  target: Dataset;
  columns: ColumnFlow[];
  filters: { expression: string; from: string[] }[];
  /** The lake's columns that do not arrive as such. */
  leftOut: string[];
}

/** It names the catalog without its credentials. */
function namespaceOf(location: CatalogLocation): string {
  if (location.kind === 'quack') return `ducklake:${location.uri}`;
  if (location.kind !== 'postgres') return `ducklake:${location.path}`;
  const { host = 'localhost', port = '5432', dbname = '' } = parseConnectionString(location.connection);
  return `ducklake:postgres://${host}:${port}/${dbname}`;
}

function flowOf(sink: SinkSettings, source: TableFlow['source'], table: Table): TableFlow {
  const { outputs = [], computed = [], filters = [], inputs = [] } = table.source?.view ?? {};
  const read = (names: string[]): string[] =>
    source.table.columns.flatMap(({ id, name }) =>
      inputs.some((input) => input.column.id === id && names.includes(input.name)) ? name : [],
    );
  const columns = table.columns.map((column): ColumnFlow => {
    const inLake = source.table.columns.find(({ id }) => id === column.id);
    if (inLake) return { column, from: [inLake.name], mask: outputs.find(({ id }) => id === column.id)?.mask };
    const { text, reads = [] } = computed.find(({ name }) => name === column.name) ?? {};
    return { column, from: read(reads), expression: text };
  });
  return {
    sink: sink.name,
    source,
    target: sink.driver.datasetOf?.(table, sink.name) ?? {
      namespace: `lakewake:${sink.name}`,
      name: displayName(table),
    },
    columns,
    filters: filters.map(({ text, reads }) => ({ expression: text, from: read(reads) })),
    leftOut: source.table.columns
      .filter(({ id }) => !table.columns.some((one) => one.id === id))
      .map(({ name }) => name),
  };
}

function ofColumn(flow: TableFlow, name: string): TableFlow[] {
  const isIt = (other: string): boolean => other.toLowerCase() === name.toLowerCase();
  const columns = flow.columns.filter(({ column, from }) => [column.name, ...from].some(isIt));
  const leftOut = flow.leftOut.filter(isIt);
  return columns.length || leftOut.length ? [{ ...flow, columns, leftOut }] : [];
}

/** `subject` is a table or a column, by its name in the lake or downstream. */
function narrowed(flows: { flow: TableFlow; table: Table }[], subject: string): TableFlow[] {
  const ofTable = (match: string): TableFlow[] =>
    flows.flatMap(({ flow, table }) =>
      [table, lakeNameOf(table)].some((name) => compileRule({ match }).matches(name)) ? flow : [],
    );
  const [, table = '', column = ''] = /^(.+)\.("(?:[^"]|"")+"|[^.]+)$/s.exec(subject) ?? [];
  const name = column.replace(/^"(.*)"$/s, '$1').replaceAll('""', '"');
  const found = ofTable(subject).length ? ofTable(subject) : ofTable(table).flatMap((flow) => ofColumn(flow, name));
  if (found.length) return found;
  const names = flows.flatMap(({ flow: { source } }) => [
    source.table.name,
    ...source.table.columns.map((one) => `${source.table.name}.${one.name}`),
  ]);
  const guess = nearest(subject, names);
  throw new LakewakeError('TABLE_UNKNOWN', `No sink is given a table or column ${subject}.`, {
    remedy: guess ? `Did you mean ${guess}?` : 'Check `tables`.',
  });
}

/** Where each selected column goes, by today's settings and the lake's head. It reaches no sink and reads no row. */
export function lineage(settings: Settings, options: CommandOptions & { subject?: string }): Promise<TableFlow[]> {
  requireSinks(settings);
  return withLakeView(settings, options, (view) =>
    view.read(async (lake) => {
      const head = await lake.head();
      const inLake = new Map((await lake.tablesAt(head)).map((table) => [table.id, table]));
      const namespace = namespaceOf(lake.location);
      const flows = [];
      for (const sink of settings.sinks) {
        for (const table of await plannerFor(lake, sink.tables, options).tablesAt(head.id)) {
          const source = { namespace, name: displayName(lakeNameOf(table)), table: inLake.get(table.id)! };
          flows.push({ table, flow: flowOf(sink, source, table) });
        }
      }
      return options.subject === undefined ? flows.map(({ flow }) => flow) : narrowed(flows, options.subject);
    }),
  );
}
