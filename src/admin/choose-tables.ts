import type { Settings } from '../config/settings.js';
import type { SinkStatus } from '../control/status.js';
import { LakewakeError } from '../errors/error.js';
import { compileRule, Rules } from '../shape/rules.js';
import type { Lake } from '../source/lake.js';
import { displayName, type TableName } from '../source/schema.js';
import { nearest } from '../util/nearest.js';
import { settingsOf } from './choose-sinks.js';

/** A sink can be stuck on a table that the head no longer has, so those at its own snapshot count too. */
async function tablesOf(lake: Lake, settings: Settings, sink: SinkStatus): Promise<TableName[]> {
  const rules = new Rules(settingsOf(settings, sink)?.tables);
  const atHead = await lake.tablesAt(await lake.head());
  const atSink = sink.snapshot_id === null ? [] : await lake.tablesAt(sink.snapshot_id);
  return [...atHead, ...atSink].filter((table) => rules.verdictOn(table).outcome === 'selected');
}

/** For each sink, its tables that the patterns match, as `schema.table`. A pattern must match in some sink. */
export async function chooseTables(
  lake: Lake,
  settings: Settings,
  { sinks, patterns }: { sinks: SinkStatus[]; patterns: string[] },
): Promise<string[][]> {
  const selected: TableName[][] = [];
  for (const sink of sinks) selected.push(await tablesOf(lake, settings, sink));
  const rules = patterns.map((match) => compileRule({ match }));
  const unmatched = rules.find((rule) => !selected.flat().some((table) => rule.matches(table)));
  if (unmatched) {
    const names = selected.flat().flatMap((table) => [displayName(table), table.name]);
    const guess = nearest(unmatched.match, names);
    throw new LakewakeError('USAGE', `No selected table matches ${unmatched.match}.`, {
      remedy: guess ? `Did you mean ${guess}?` : 'Give schema.table, as in the `tables` setting.',
    });
  }
  const isWanted = (table: TableName): boolean => !rules.length || rules.some((rule) => rule.matches(table));
  return selected.map((tables) => [...new Set(tables.filter(isWanted).map(displayName))].sort());
}
