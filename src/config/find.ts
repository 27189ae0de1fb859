import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { LakewakeError } from '../errors/error.js';
import { resolvePath } from '../util/local-path.js';
import { nearest } from '../util/nearest.js';
import { buildSettings } from './build.js';
import { Draft } from './draft.js';
import type { Settings } from './settings.js';
import { parseTarget } from './target.js';
import { readTextFile, whyUnreadable } from './text-file.js';
import { readYaml } from './yaml.js';

/** What the command line says about the settings. */
export interface Choices {
  config?: string;
  lake?: string;
  to?: string;
  sink?: string;
}

const DEFAULT_FILES = ['lakewake.yaml', 'lakewake.yml'];

const VARIABLES: Record<string, string[]> = {
  LAKEWAKE_NAME: ['name'],
  LAKEWAKE_METADATA_SCHEMA: ['lake', 'metadata_schema'],
  LAKEWAKE_DATA_PATH: ['lake', 'data_path'],
  LAKEWAKE_TIMEOUT: ['lake', 'timeout'],
  LAKEWAKE_QUACK_TOKEN: ['lake', 'quack', 'token'],
  LAKEWAKE_QUACK_DISABLE_SSL: ['lake', 'quack', 'disable_ssl'],
  LAKEWAKE_POLL_INTERVAL: ['poll_interval'],
  LAKEWAKE_START: ['start'],
  LAKEWAKE_OFFSETS: ['offsets'],
  LAKEWAKE_LEASE: ['lease'],
  LAKEWAKE_MEMORY_LIMIT: ['memory_limit'],
  LAKEWAKE_HTTP_LISTEN: ['http', 'listen'],
};

/** Puts the settings together: flags override variables, which override the file. */
export function findSettings(choices: Choices, env: NodeJS.ProcessEnv, workingFolder = process.cwd()): Settings {
  const { draft, baseFolder } = findDraft(choices, env, workingFolder);
  const given = draft.get(['lake']);
  if (typeof given === 'string') draft.set(['lake'], { catalog: given });

  for (const [variable, path] of Object.entries(VARIABLES)) {
    const value = env[variable];
    if (value) draft.set(path, variable === 'LAKEWAKE_DATA_PATH' ? fromHere(value, workingFolder) : value, variable);
  }
  const lake = choices.lake ?? (env.LAKEWAKE_LAKE || undefined);
  if (lake !== undefined) draft.set(['lake', 'catalog'], lake, choices.lake === undefined ? 'LAKEWAKE_LAKE' : '--lake');
  const to = choices.to ?? (env.LAKEWAKE_TO || undefined);
  if (to !== undefined) {
    const { name, settings } = parseTarget(to, workingFolder);
    draft.set(['sinks'], { [name]: settings }, choices.to === undefined ? 'LAKEWAKE_TO' : '--to');
  }

  const settings = buildSettings(draft, baseFolder);
  if (lake !== undefined) settings.lake.baseFolder = workingFolder;
  return choices.sink === undefined ? settings : withOnly(choices.sink, settings);
}

function fromHere(path: string, workingFolder: string): string {
  return path.includes('://') ? path : resolvePath(path, workingFolder);
}

function findDraft(choices: Choices, env: NodeJS.ProcessEnv, here: string): { draft: Draft; baseFolder: string } {
  const fromFile = (file: string): { draft: Draft; baseFolder: string } => {
    const path = resolvePath(file, here);
    const baseFolder = dirname(path);
    return { draft: readYaml(readSettingsFile(path, file), file, { env, baseFolder }), baseFolder };
  };
  if (choices.config !== undefined) return fromFile(choices.config);
  if (choices.lake !== undefined) return { draft: new Draft('--lake'), baseFolder: here };
  if (env.LAKEWAKE_CONFIG && env.LAKEWAKE_SETTINGS) {
    throw new LakewakeError('USAGE', 'Both LAKEWAKE_CONFIG and LAKEWAKE_SETTINGS are set.', { remedy: 'Unset one.' });
  }
  if (env.LAKEWAKE_CONFIG) return fromFile(env.LAKEWAKE_CONFIG);
  if (env.LAKEWAKE_SETTINGS) {
    return { draft: readYaml(env.LAKEWAKE_SETTINGS, 'LAKEWAKE_SETTINGS', { env, baseFolder: here }), baseFolder: here };
  }
  const file = DEFAULT_FILES.find((name) => existsSync(resolvePath(name, here)));
  if (file) return fromFile(file);
  if (env.LAKEWAKE_LAKE) return { draft: new Draft('LAKEWAKE_LAKE'), baseFolder: here };
  throw new LakewakeError('USAGE', 'No lake is given, and there is no lakewake.yaml in this folder.', {
    remedy: 'Pass --lake CATALOG or --config FILE. `lakewake init --lake CATALOG` writes a settings file.',
  });
}

function readSettingsFile(path: string, shownAs: string): string {
  try {
    return readTextFile(path);
  } catch (error) {
    throw new LakewakeError('USAGE', `The settings file ${shownAs} ${whyUnreadable(error)}.`, {
      remedy: 'Check `--config` and LAKEWAKE_CONFIG. `lakewake init --lake CATALOG` writes a settings file.',
    });
  }
}

function withOnly(name: string, settings: Settings): Settings {
  const sinks = settings.sinks.filter((sink) => sink.name === name);
  if (sinks.length) return { ...settings, sinks };
  const names = settings.sinks.map((sink) => sink.name);
  throw new LakewakeError('USAGE', `The settings have no sink named ${name}.`, {
    remedy: names.length
      ? `Did you mean ${nearest(name, names)}? They have: ${names.join(', ')}.`
      : 'Pass --config FILE.',
  });
}
