import { createRequire } from 'node:module';
import { dirname } from 'node:path';

const require = createRequire(import.meta.url);

/** The folder that holds lakewake's `package.json`, wherever the code was built to. */
export const packageRoot: string = dirname(require.resolve('lakewake/package.json'));

export const version: string = (require('lakewake/package.json') as { version: string }).version;
