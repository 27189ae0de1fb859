import { LakewakeError } from '../errors/error.js';
import { ownRules } from '../shape/rules.js';
import { withOwnErrors } from '../sinks/custom/own-errors.js';
import type { SinkTypeName } from '../sinks/lookup.js';
import type { SinkDriver } from '../sinks/sink.js';
import type { Mask } from '../source/schema.js';
import type { Secret } from '../source/settings.js';
import { buildSettings } from './build.js';
import { Draft } from './draft.js';
import { findSettings, type Choices } from './find.js';
import { plainName } from './schema.js';
import type { Settings, SinkSettings, Start } from './settings.js';

type TablesInput = (
  | string
  | {
      match: string;
      key?: string | string[];
      exclude_columns?: string | string[];
      skip?: boolean;
      where?: string;
      columns?: string | string[];
      mask?: Record<string, Mask>;
      set?: Record<string, string>;
      rename?: string;
      rename_columns?: Record<string, string>;
    }
)[];

/** The settings file as an object. Durations and sizes are text, such as `200ms` and `1GB`. */
export interface SettingsInput {
  name?: string;
  lake:
    | string
    | {
        catalog: string;
        metadata_schema?: string;
        data_path?: string;
        secrets?: Secret[];
        timeout?: string;
        quack?: { token?: string; disable_ssl?: boolean };
      };
  poll_interval?: string;
  start?: Start;
  offsets?: 'lake' | 'none';
  lease?: string;
  memory_limit?: string;
  mask_key?: string;
  tables?: TablesInput;
  sinks?: Record<string, { type: SinkTypeName; tables?: TablesInput; start?: Start; [setting: string]: unknown }>;
  http?: { listen: string; stuck_after?: string };
}

/** Finds settings as the command does: from these choices, the `LAKEWAKE_*` variables and `lakewake.yaml`. */
export function loadSettings(choices: Choices = {}): Settings {
  return findSettings(choices, process.env);
}

/** Checks settings given in code. It reads no file and no variable. Relative paths start at `baseFolder`. */
export function defineSettings(input: SettingsInput, baseFolder: string = process.cwd()): Settings {
  const draft = new Draft('settings');
  Object.assign(draft.values, structuredClone(input));
  return buildSettings(draft, baseFolder);
}

/** A mistyped value would send whole rows. */
function isBefore(value: unknown): boolean {
  return value === undefined || value === 'full' || value === 'key';
}

/** The settings with one more sink. It takes their `tables`, and starts with a copy, unless told otherwise. */
export function withSink(
  settings: Settings,
  name: string,
  driver: SinkDriver,
  options: Partial<Pick<SinkSettings, 'tables' | 'start' | 'settle' | 'onTableError' | 'before' | 'onNewDefault'>> = {},
): Settings {
  const { start = 'copy', settle, onTableError, before, onNewDefault } = options;
  const tables = options.tables ? ownRules(settings.tables, options.tables) : settings.tables;
  const problem =
    plainName.safeParse(name).error?.issues[0]?.message ??
    (settings.sinks.some((sink) => sink.name === name) && 'there is a sink of that name already');
  const misfit =
    driver.kind === 'mirror'
      ? (start === 'latest' && 'a mirror cannot start at latest') || (before && 'before is for streams only')
      : (settle && 'settle is for mirrors only') ||
        (!(isBefore(before) && isBefore(driver.before)) && 'before is full or key');
  if (problem || misfit) throw new LakewakeError('SETTINGS_INVALID', `The sink ${name}: ${problem || misfit}.`);
  return {
    ...settings,
    sinks: [
      ...settings.sinks,
      {
        name,
        type: 'custom',
        driver: withOwnErrors(driver),
        tables,
        start,
        settle,
        onTableError,
        before,
        onNewDefault,
      },
    ],
  };
}
