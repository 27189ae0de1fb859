import type { CodeTable } from '../policy.js';

export const postgresCodes = {} as const satisfies CodeTable;
