import { registerSecret } from '../errors/secrets.js';
import { problemOfRule } from '../shape/check-rules.js';
import { ownRules, type TableRule } from '../shape/rules.js';
import { SINK_TYPES } from '../sinks/lookup.js';
import type { LakeSettings } from '../source/settings.js';
import { resolvePath } from '../util/local-path.js';
import { checkDraft } from './check.js';
import { isTree, type Draft, type Path } from './draft.js';
import type { CheckedSettings } from './schema.js';
import type { Settings, SinkSettings } from './settings.js';

const SECRET_NAME = /secret$|password|passphrase|token|key_id|account_key|mask_key|connection_string|headers/i;
const SETTLE_MAX_FACTOR = 12;

/** Checks a draft and fills in its defaults. Relative paths are taken from `baseFolder`. */
export function buildSettings(draft: Draft, baseFolder: string): Settings {
  registerSecrets(draft.values, false);
  const checked = checkDraft(draft);
  const sinks = Object.keys(checked.sinks).map((name) => sinkOf(name, checked, draft, baseFolder));
  refuseSharedDestinations(sinks, draft);
  const stuckAfterMs = checked.http?.stuck_after;
  return {
    name: checked.name,
    lake: lakeOf(checked.lake, baseFolder),
    pollIntervalMs: checked.poll_interval,
    offsets: checked.offsets,
    leaseMs: checked.lease,
    memoryLimitBytes: checked.memory_limit,
    tables: rulesOf(checked.tables, ['tables'], draft, checked.mask_key),
    sinks,
    ...(checked.http && { http: { ...checked.http.listen, ...(stuckAfterMs && { stuckAfterMs }) } }),
  };
}

function registerSecrets(value: unknown, isSecret: boolean): void {
  if (isSecret && (typeof value === 'string' || typeof value === 'number')) registerSecret(String(value));
  if (!isTree(value)) return;
  for (const [name, item] of Object.entries(value)) {
    // The name of a sink or a column is the user's, and says nothing of what it holds.
    if (name === 'sinks' && isTree(item)) for (const sink of Object.values(item)) registerSecrets(sink, false);
    else if (name !== 'tables') registerSecrets(item, isSecret || SECRET_NAME.test(name));
  }
}

function lakeOf(
  { catalog, metadata_schema, data_path, secrets, timeout, quack }: CheckedSettings['lake'],
  baseFolder: string,
): LakeSettings {
  const isUrl = /^[a-z][a-z0-9+]+:\/\//i.test(data_path ?? '');
  return {
    catalog,
    baseFolder,
    metadataSchema: metadata_schema,
    dataPath: data_path === undefined || isUrl ? data_path : `${resolvePath(data_path, baseFolder)}/`,
    secrets,
    ...(timeout && { timeoutMs: timeout }),
    ...(quack && { quack: { token: quack.token, disableSsl: quack.disable_ssl } }),
  };
}

function rulesOf(
  rules: CheckedSettings['tables'],
  path: Path,
  draft: Draft,
  maskKey?: string,
): TableRule[] | undefined {
  return rules?.map(({ exclude_columns, rename_columns, ...same }, index) => {
    const rule = {
      ...same,
      ...(exclude_columns && { excludeColumns: exclude_columns }),
      ...(rename_columns && { renameColumns: rename_columns }),
      ...(same.mask && maskKey && { maskKey }),
      origin: draft.originOf([...path, index]),
    };
    // Elsewhere an empty value leaves a setting out, and here that would show what it was to hide.
    const empty = (['where', 'columns', 'mask'] as const).find((setting) => setting in same && !same[setting]);
    const problem = empty ? { setting: empty, message: 'this has no value.' } : problemOfRule(rule);
    if (problem) throw draft.refuse([{ path: [...path, index, problem.setting], message: problem.message }]);
    return rule;
  });
}

function sinkOf(name: string, checked: CheckedSettings, draft: Draft, baseFolder: string): SinkSettings {
  const sink = checked.sinks[name]!;
  const refuse = (setting: string, message: string): Error =>
    draft.refuse([{ path: ['sinks', name, setting], message }]);
  const driver = SINK_TYPES[sink.type].driver(sink, { pipeline: checked.name, baseFolder });
  const start = sink.start ?? checked.start;
  if (driver.kind === 'mirror' && start === 'latest') {
    const message = `latest is for streams only, and the mirror ${name} needs every row. Give it start: copy.`;
    throw sink.start ? refuse('start', message) : draft.refuse([{ path: ['start'], message }]);
  }
  for (const setting of ['before', 'on_new_default'] as const)
    if (sink[setting] && driver.kind !== 'stream') throw refuse(setting, 'this is for streams only.');
  if (driver.keepsOffsetInLake && checked.offsets === 'none')
    throw refuse('type', `a ${sink.type} sink keeps its offset in the lake, so it needs offsets: lake.`);
  if (sink.abandon_after && !driver.replica) throw refuse('abandon_after', 'this is for DuckDB mirrors only.');
  const abandonAfterMs = driver.replica && (sink.abandon_after ?? checked.abandon_after);
  const { settle: quietMs, settle_max: maxMs } = sink;
  if (quietMs && driver.kind !== 'mirror') throw refuse('settle', 'this is for mirrors only.');
  if (maxMs !== undefined && quietMs === undefined) throw refuse('settle_max', 'this needs settle.');
  if (maxMs !== undefined && maxMs < (quietMs ?? 0)) throw refuse('settle_max', 'expected at least as long as settle.');
  const [general, own] = [
    rulesOf(checked.tables, ['tables'], draft, checked.mask_key),
    rulesOf(sink.tables, ['sinks', name, 'tables'], draft, checked.mask_key),
  ];
  return {
    name,
    type: sink.type,
    driver,
    tables: own ? ownRules(general, own) : general,
    start,
    ...(sink.on_table_error && { onTableError: sink.on_table_error }),
    ...(abandonAfterMs && { abandonAfterMs }),
    ...(sink.before && { before: sink.before }),
    ...(sink.on_new_default && { onNewDefault: sink.on_new_default }),
    ...(quietMs ? { settle: { quietMs, maxMs: maxMs ?? quietMs * SETTLE_MAX_FACTOR } } : {}),
  };
}

function refuseSharedDestinations(sinks: SinkSettings[], draft: Draft): void {
  for (const sink of sinks) {
    const first = sinks.find(({ driver }) => driver.destination && driver.destination === sink.driver.destination);
    if (!first || first === sink) continue;
    const message = `sink ${first.name} writes ${first.driver.destination} too. Each needs its own.`;
    throw draft.refuse([{ path: ['sinks', sink.name], message }]);
  }
}
