import type { Settings, SinkSettings } from '../config/settings.js';
import type { SinkStatus, Status } from '../control/status.js';
import { LakewakeError } from '../errors/error.js';
import { compileRule } from '../shape/rules.js';
import { plannerFor } from '../shape/selection.js';
import type { Lake } from '../source/lake.js';
import { displayName, lakeNameOf, type TableName } from '../source/schema.js';
import { silentLogger } from '../util/logger.js';
import { nearest } from '../util/nearest.js';

export interface SinkChoice {
  sink?: string;
  pipeline?: string;
}

/**
 * The sinks that a command is for: the one that is named, or else all of the settings. A sink that the settings no
 * longer have can still be named, and with no sinks in the settings, those that the lake knows stand in.
 */
export function chooseSinks(status: Status, { sink, pipeline }: SinkChoice): SinkStatus[] {
  const configured = status.sinks.filter(({ type }) => type !== null);
  const name = pipeline ?? (configured.length ? status.name : undefined);
  const known = status.sinks.filter((entry) => name === undefined || entry.name === name);
  const all = name === status.name && configured.length ? configured : known;
  const chosen = sink === undefined ? all : known.filter((entry) => entry.sink === sink);
  if (!chosen.length) throw unknownSink(status, known, sink);
  const pipelines = [...new Set(chosen.map((entry) => entry.name))];
  if (pipelines.length === 1) return chosen;
  throw new LakewakeError('USAGE', `The lake feeds several pipelines: ${pipelines.join(', ')}.`, {
    remedy: 'Choose one with --config or --pipeline.',
  });
}

export function unknownSink(status: Status, known: SinkStatus[], sink: string | undefined): LakewakeError {
  const names = known.map((entry) => entry.sink);
  const elsewhere = status.sinks.find((entry) => entry.sink === sink);
  const guess = sink === undefined ? undefined : nearest(sink, names);
  const choices = names.length
    ? `${guess ? `Did you mean ${guess}? ` : ''}The sinks are: ${names.join(', ')}.`
    : 'Pass --config FILE, or --to TARGET.';
  return new LakewakeError('USAGE', `Neither the settings nor the lake know a sink${sink ? ` named ${sink}` : ''}.`, {
    remedy: elsewhere ? `The pipeline ${elsewhere.name} has one. Choose it with --pipeline.` : choices,
  });
}

/** Undefined for a sink that only the lake knows. */
export function settingsOf(settings: Settings, { sink, type }: SinkStatus): SinkSettings | undefined {
  return type === null ? undefined : settings.sinks.find(({ name }) => name === sink);
}

/**
 * Each table by its name in the lake and its name downstream. A sink can be stuck on a table that the head no longer
 * has, so those at its own snapshots count too.
 */
async function tablesOf(lake: Lake, settings: Settings, sink: SinkStatus): Promise<TableName[][]> {
  const rules = settingsOf(settings, sink)?.tables;
  const planner = plannerFor(lake, rules, { log: silentLogger, lenient: true });
  const tables = [];
  for (const id of [(await lake.head()).id, sink.snapshot_id, ...sink.held.map(({ snapshot_id }) => snapshot_id)])
    if (id !== null) tables.push(...(await planner.selectedAt(id)));
  return tables.map((table) => [lakeNameOf(table), table]);
}

/** For each sink, its tables that the patterns match, as `schema.table`. A pattern must match in some sink. */
export async function chooseTables(
  lake: Lake,
  settings: Settings,
  { sinks, patterns }: { sinks: SinkStatus[]; patterns: string[] },
): Promise<string[][]> {
  const selected: TableName[][][] = [];
  for (const sink of sinks) selected.push(await tablesOf(lake, settings, sink));
  const rules = patterns.map((match) => compileRule({ match }));
  const unmatched = rules.find((rule) => !selected.flat(2).some((table) => rule.matches(table)));
  if (unmatched) {
    const names = selected.flat(2).flatMap((table) => [displayName(table), table.name]);
    const guess = nearest(unmatched.match, names);
    throw new LakewakeError('USAGE', `No selected table matches ${unmatched.match}.`, {
      remedy: guess ? `Did you mean ${guess}?` : 'Give schema.table, as in the `tables` setting.',
    });
  }
  const isWanted = (names: TableName[]): boolean =>
    !rules.length || rules.some((rule) => names.some((name) => rule.matches(name)));
  return selected.map((tables) => [...new Set(tables.filter(isWanted).flat().map(displayName))].sort());
}
