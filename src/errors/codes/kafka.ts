import type { CodeTable } from '../policy.js';

export const kafkaCodes = {} as const satisfies CodeTable;
