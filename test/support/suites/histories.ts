import { test } from 'vitest';
import { historiesFor } from '../history.js';
import type { CatalogKind } from '../lake.js';
import { play } from '../play.js';
import type { MakeTarget } from '../targets.js';

/** Plays the files of test/histories into a sink: live, and unless `late` is false, late. */
export function testHistories(
  make: MakeTarget,
  { kind = 'duckdb' as CatalogKind, late = true, first = 0, of = 1 } = {},
) {
  for (const history of historiesFor(kind, { first, of })) {
    test(`${history.name} on ${kind}`, async () => {
      await play(history, kind, { live: [make], late: late ? [make] : [] });
    });
  }
}
