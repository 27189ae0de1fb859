import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { LakewakeError } from '../errors/error.js';
import { resolvePath } from '../util/local-path.js';
import { nearest } from '../util/nearest.js';
import { buildSettings } from './build.js';
import { Draft } from './draft.js';
import { ReferencedFiles } from './referenced-files.js';
import { withRotation, type Built } from './rotation.js';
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

export const DEFAULT_FILES = ['lakewake.yaml', 'lakewake.yml'];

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
  const { read, baseFolder } = findSource(choices, env, workingFolder);
  const files = new ReferencedFiles();
  const build = (): Built => {
    const draft = read(files);
    override(draft, choices, env, workingFolder);
    const settings = buildSettings(draft, baseFolder);
    if (choices.lake !== undefined || env.LAKEWAKE_LAKE) settings.lake.baseFolder = workingFolder;
    return { draft, settings };
  };
  const settings = withRotation(build(), files, build);
  return choices.sink === undefined ? settings : withOnly(choices.sink, settings);
}

function override(draft: Draft, choices: Choices, env: NodeJS.ProcessEnv, workingFolder: string): void {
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
}

function fromHere(path: string, workingFolder: string): string {
  return path.includes('://') ? path : resolvePath(path, workingFolder);
}

/** The settings' text as it was when it was found. Each `read` fills in its references anew. */
interface Source {
  read: (files: ReferencedFiles) => Draft;
  baseFolder: string;
}

function findSource(choices: Choices, env: NodeJS.ProcessEnv, here: string): Source {
  const fromText = (text: string, name: string, baseFolder: string): Source => ({
    read: (files) => readYaml(text, name, { env, baseFolder, files }),
    baseFolder,
  });
  const fromFile = (file: string): Source => {
    const path = resolvePath(file, here);
    return fromText(readSettingsFile(path, file), file, dirname(path));
  };
  if (choices.config !== undefined) return fromFile(choices.config);
  if (choices.lake !== undefined) return { read: () => new Draft('--lake'), baseFolder: here };
  if (env.LAKEWAKE_CONFIG && env.LAKEWAKE_SETTINGS) {
    throw new LakewakeError('USAGE', 'Both LAKEWAKE_CONFIG and LAKEWAKE_SETTINGS are set.', { remedy: 'Unset one.' });
  }
  if (env.LAKEWAKE_CONFIG) return fromFile(env.LAKEWAKE_CONFIG);
  if (env.LAKEWAKE_SETTINGS) return fromText(env.LAKEWAKE_SETTINGS, 'LAKEWAKE_SETTINGS', here);
  const file = DEFAULT_FILES.find((name) => existsSync(resolvePath(name, here)));
  if (file) return fromFile(file);
  if (env.LAKEWAKE_LAKE) return { read: () => new Draft('LAKEWAKE_LAKE'), baseFolder: here };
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
