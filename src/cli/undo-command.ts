// The command that the web page offers for undoing a commit. It works from any folder and shell, and holds no secret.
import { existsSync, readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { basename, delimiter, dirname, join } from 'node:path';
import { z } from 'zod';
import { DEFAULT_FILES, findSettings } from '../config/find.js';
import type { Settings } from '../config/settings.js';
import { makeTempFolder, type TempFolder } from '../engine/temp-folder.js';
import { LakewakeError } from '../errors/error.js';
import type { CatalogLocation } from '../source/catalog/location.js';
import type { Lake } from '../source/lake.js';
import { parseJson } from '../util/json.js';
import { resolvePath } from '../util/local-path.js';
import type { UndoCommand } from '../viewer/api.js';
import type { LakeFlags } from './lake-flags.js';
import { shellWord } from './terminal/text.js';

/** What `ui` was started with. A variable that it looked for and did not find is null. */
const handover = z.object({
  folder: z.string(),
  flags: z.object({ config: z.string().optional(), lake: z.string().optional() }),
  variables: z.record(z.string(), z.string().nullable()),
});

/** How a shell starts this lakewake. */
export function ownCommand(): string {
  const script = process.argv[1] ?? '';
  const isOnPath =
    basename(script) === 'lakewake' &&
    !process.env.npm_command &&
    process.env.PATH?.split(delimiter).includes(dirname(script));
  return isOnPath ? 'lakewake' : `node ${shellWord(script)}`;
}

export function undoCommandWith(flags: readonly string[]): UndoCommand {
  return (snapshotId, lake) =>
    Promise.resolve(
      `${ownCommand()} undo ${[String(snapshotId), ...flags, '--lake-id', lake.id].map(shellWord).join(' ')}`,
    );
}

/** Whether the catalog's or the object store's client looks at the variable by itself. */
function isReadByDriver(name: string, { location, paths }: Lake): boolean {
  if (name.startsWith('PG')) return location.kind === 'postgres';
  return /^(?:AWS|AZURE)_/.test(name) && paths.root.includes('://');
}

/** Flags that name the same settings from any folder. Undefined if they would have to hold a connection string. */
function portableFlags({ config, lake }: LakeFlags, location: CatalogLocation): string[] | undefined {
  const file = config ?? (lake === undefined ? DEFAULT_FILES.find((name) => existsSync(name)) : undefined);
  const configFlag = file === undefined ? [] : ['--config', resolvePath(file, process.cwd())];
  if (lake === undefined) return configFlag;
  return 'path' in location ? [...configFlag, '--lake', `${location.kind}:${location.path}`] : undefined;
}

/**
 * The settings of `ui`, and the command that undoes a commit with the same. If they depend on this process's variables
 * or on a connection string in `--lake`, the command names a file that only this user can read, until `close`.
 */
export function settingsForUi(flags: LakeFlags & { key?: string[] }): {
  settings: Settings;
  undoCommand: UndoCommand;
  close: () => Promise<void>;
} {
  const variables: Record<string, string | null> = {};
  const watched = new Proxy(process.env, {
    get(env, name: string) {
      variables[name] = env[name] ?? null;
      return env[name];
    },
  });
  const settings = findSettings(flags, watched);
  const key = flags.key ? ['--key', flags.key.join()] : [];
  let folder: Promise<TempFolder> | undefined;
  const flagsFor = async (lake: Lake): Promise<string[]> => {
    for (const [name, value] of Object.entries(process.env)) if (isReadByDriver(name, lake)) variables[name] = value!;
    const portable = Object.values(variables).some(Boolean) ? undefined : portableFlags(flags, lake.location);
    if (portable) return portable;
    const file = join((await (folder ??= makeTempFolder())).path, 'ui.json');
    const started = { folder: process.cwd(), flags: { config: flags.config, lake: flags.lake }, variables };
    await writeFile(file, JSON.stringify(started satisfies z.input<typeof handover>), { mode: 0o600 });
    return ['--from-ui', file];
  };
  let found: string[] | undefined;
  return {
    settings,
    undoCommand: async (id, lake) => undoCommandWith([...(found ??= await flagsFor(lake)), ...key])(id, lake),
    close: async () => (await folder)?.remove(),
  };
}

/** Gives this process the folder and variables of the `ui` that wrote the file, and returns its flags. */
export function takeOver(file: string): LakeFlags {
  const { data } = handover.safeParse(existsSync(file) && parseJson(readFileSync(file, 'utf8')));
  if (!data) {
    throw new LakewakeError(
      'USAGE',
      'The `lakewake ui` that gave this command has ended, or is of another user or machine.',
      {
        remedy: 'Copy the command again, or give `--config` or `--lake` in place of `--from-ui`.',
      },
    );
  }
  process.chdir(data.folder);
  for (const [name, value] of Object.entries(data.variables)) {
    if (value === null) delete process.env[name];
    else process.env[name] = value;
  }
  return data.flags;
}
