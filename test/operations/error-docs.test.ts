import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ERRORS_PAGE, errorsPage } from '../../scripts/error-docs.js';

test('docs/errors.md is current; if not, run `npx tsx scripts/error-docs.ts`', async () => {
  expect(readFileSync(ERRORS_PAGE, 'utf8')).toBe(await errorsPage());
});
