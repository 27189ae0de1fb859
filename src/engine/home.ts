import { accessSync, constants, existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { homeFolder } from '../util/local-path.js';

/** Why nothing can be stored in this folder below the home folder, to follow "since". */
export function whyHomeIsUnfit(...below: string[]): string | undefined {
  const home = homeFolder();
  if (!home) return 'HOME is not set';
  if (!existsSync(home)) return `the home folder ${home} does not exist`;
  let folder = join(home, ...below);
  while (!existsSync(folder)) folder = dirname(folder);
  try {
    accessSync(`${folder}/`, constants.W_OK | constants.X_OK);
    return undefined;
  } catch (error) {
    return `${folder} cannot be written to (${(error as NodeJS.ErrnoException).code})`;
  }
}
