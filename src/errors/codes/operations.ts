import type { CodeTable } from '../policy.js';

export const operationsCodes = {} as const satisfies CodeTable;
