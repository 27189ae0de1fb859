import { isAbsolute, relative, sep } from 'node:path';
import type { Settings } from '../../config/settings.js';
import type { Target } from '../../config/target.js';
import { ident } from '../../engine/sql.js';
import { SINK_TYPES } from '../../sinks/lookup.js';
import type { CatalogLocation } from '../../source/catalog/location.js';
import { counted, printable } from '../terminal/text.js';
import type { LakeProfile, TableProfile } from './profile.js';

export interface Findings {
  settings: Settings;
  location: CatalogLocation;
  profile: LakeProfile;
  target: Target | undefined;
  /** Set if `--to` has fed that target, whose name then stays with its offset. */
  isTargetFed?: boolean;
  /** Where the file will lie. */
  folder: string;
}

const PLAIN = /^(?!(?:true|false|null)$)[a-z_](?:[\w./-]|:(?=[\w./]))*$/i;

/** Text as a YAML scalar that the settings reader gives back unchanged. */
function scalar(text: string): string {
  return PLAIN.test(text) ? text : printable(JSON.stringify(text)).replaceAll('${', () => '$${');
}

function list(names: readonly string[]): string {
  return `[${names.map(scalar).join(', ')}]`;
}

function namePart(name: string): string {
  return /^[^\s.*?"]+$/.test(name) ? name : ident(name);
}

/** A file near the settings is named relative to them, so that the folder can be moved. */
function pathFrom(folder: string, path: string): string {
  const near = relative(folder, path);
  return near.startsWith(`..${sep}`) || isAbsolute(near) ? path : /^~|:/.test(near) ? `./${near}` : near;
}

/** A connection string as a scalar, with a variable in place of its password. */
function withoutPassword(connection: string, variable: string, needed: string[]): string {
  const mark = '\u{F0002}';
  const marked = connection
    .replace(/(:\/\/[^:/@]*:)[^/]*(?=@)/, `$1${mark}`)
    .replace(/(\b(?:ssl)?password\s*=\s*')(?:\\.|[^'\\])*/gi, `$1${mark}`)
    .replace(/([?&](?:ssl)?password=)[^&]*|((?:^|[\s:])(?:ssl)?password\s*=\s*)[^\s']\S*/gi, `$1$2${mark}`);
  if (marked.includes(mark)) needed.push(variable);
  return scalar(marked).replaceAll(mark, () => `\${${variable}}`);
}

function tableLines({ table, rowsRead, isWhole, key, remark, sensitive }: TableProfile): string[] {
  const evidence =
    rowsRead === 0 ? 'by its name alone' : `unique in ${isWhole ? 'all' : 'the first'} ${counted(rowsRead, 'row')}`;
  return [
    `  - match: ${scalar(`${namePart(table.schema)}.${namePart(table.name)}`)}${remark ? ` # ${printable(remark)}` : ''}`,
    ...(key
      ? [`    ${key.isSure ? '' : '# '}key: ${list(key.columns)} # ${key.isSure ? '' : 'a guess: '}${evidence}`]
      : []),
    ...(sensitive.length
      ? [
          `    # exclude_columns: ${list(sensitive)} # these look sensitive`,
          `    # mask: { ${sensitive.map((name) => `${scalar(name)}: hash`).join(', ')} } # or keep them so: hash, redact or nullify`,
        ]
      : []),
  ];
}

/** The target, or else a DuckDB mirror, with an example of each other kind in a comment. */
function sinkLines({ target, isTargetFed, folder }: Findings, needed: string[]): string[] {
  const { type: chosen = 'duckdb', ...given } = target?.settings ?? {};
  const written = Object.entries(given).map(([setting, value]) => {
    if (Array.isArray(value)) return `${setting}: ${list(value as string[])}`;
    const text = String(value);
    return `${setting}: ${setting === 'path' ? scalar(pathFrom(folder, text)) : withoutPassword(text, 'APP_PASSWORD', needed)}`;
  });
  return Object.entries(SINK_TYPES).map(([type, { example }]) => {
    const settings = type === chosen && target ? written.join(', ') : example.settings;
    const name = type === chosen && isTargetFed ? target?.name : example.name;
    return `  ${type === chosen ? '' : '# '}${name}: { type: ${type}, ${settings} }`;
  });
}

function catalogLines({ settings, location, folder }: Findings, needed: string[]): string[] {
  if (location.kind === 'postgres')
    return [`  catalog: ${withoutPassword(`postgres:${location.connection}`, 'LAKE_PASSWORD', needed)}`];
  if (location.kind !== 'quack')
    return [`  catalog: ${scalar(`${location.kind === 'sqlite' ? 'sqlite:' : ''}${pathFrom(folder, location.path)}`)}`];
  const token = settings.lake.quack?.token;
  if (token) needed.push('LAKEWAKE_QUACK_TOKEN');
  const options = [token && 'token: "${LAKEWAKE_QUACK_TOKEN}"', location.disableSsl && 'disable_ssl: true'];
  return [`  catalog: ${scalar(location.uri)}`, `  quack: { ${options.filter(Boolean).join(', ')} }`];
}

/** A commented settings file, and the variables that it needs because it holds no password. */
export function settingsText(findings: Findings): { text: string; needed: string[] } {
  const { settings, profile } = findings;
  const { metadataSchema, dataPath } = settings.lake;
  const needed: string[] = [];
  const lines = [
    '# Settings for lakewake. Relative paths start at this file.',
    '# ${VAR}, ${VAR:-default} and ${file:PATH} are filled in when it is read.',
    '',
    '# Identifies the pipeline. A sink remembers it, and refuses another.',
    `name: ${scalar(settings.name)}`,
    '',
    'lake:',
    ...catalogLines(findings, needed),
    ...(metadataSchema ? [`  metadata_schema: ${scalar(metadataSchema)}`] : []),
    ...(dataPath ? [`  data_path: ${scalar(dataPath)}`] : []),
    '  # secrets: # for data on S3',
    '  #   - { type: s3, key_id: "${S3_KEY}", secret: "${S3_SECRET}", region: eu-west-1 }',
    '',
    ...(profile.tables.some(({ sensitive }) => sensitive.length)
      ? ['# mask_key: "${MASK_KEY}" # a long random secret, for the hash mask', '']
      : []),
    '# Later rules win. A table needs no key. With one, a changed row is one update, Postgres gets a primary key and',
    '# Kafka records get a key. It is your promise that no two rows will ever share it, so confirm each.',
    'tables:',
    '  - match: "*.*" # every table, new ones too',
    ...profile.tables.flatMap(tableLines),
    ...profile.stagingSchemas.flatMap((schema) => [
      `  - match: ${scalar(`${namePart(schema)}.*`)} # dlt's staging copies`,
      '    skip: true',
    ]),
    '',
    'sinks:',
    ...sinkLines(findings, needed),
    '',
    '# http: { listen: "127.0.0.1:9464" } # /metrics, /healthz, /readyz and /status',
  ];
  return { text: `${lines.join('\n')}\n`, needed };
}
