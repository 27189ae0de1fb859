import { expect, test } from 'vitest';
import { jsonLines, lakewake } from '../support/cli.js';
import { historiesFor } from '../support/history.js';
import type { CatalogKind } from '../support/lake.js';
import { judgeEvents, judgeLateMarks, play } from '../support/play.js';
import { Replay } from '../support/replay.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';

/** Each history, live into a stream and a mirror, and late into a mirror and through `lakewake tail`. */
export function testHistoriesOn(kind: CatalogKind, share?: { first: number; of: number }) {
  for (const history of historiesFor(kind, share)) {
    test(history.name, async () => {
      const { chronicle, retained } = await play(history, kind, {
        live: [memoryTarget, duckdbTarget],
        late: [duckdbTarget],
      });
      const key = history.hasKey ? ['--key', 'id'] : [];
      const { code, stdout, stderr } = await lakewake([
        'tail',
        '--lake',
        chronicle.lake.catalog,
        '--after',
        String(retained[0]),
        '--json',
        ...key,
      ]);
      expect(code, stderr).toBe(0);
      const events = jsonLines(stdout);
      judgeEvents(new Replay(history.hasKey), events, retained, chronicle);
      judgeLateMarks(events, history, chronicle);
    });
  }
}
