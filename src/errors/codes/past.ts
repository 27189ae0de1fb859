import type { CodeTable } from '../policy.js';

export const pastCodes = {} as const satisfies CodeTable;
