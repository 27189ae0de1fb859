import fc from 'fast-check';
import { expect, test } from 'vitest';
import { rowLife } from '../../src/read/rows/row-life.js';
import { digestOf } from '../../src/read/rows/row-match.js';
import { TestLake } from '../support/lake.js';
import { scale } from '../support/scale.js';
import { readerOf } from './stage.js';

const person = fc.integer({ min: 0, max: 3 });
const statement = fc.oneof(
  { weight: 5, arbitrary: person.map((who) => `UPDATE $t SET pay = pay + 1 WHERE who = ${who}`) },
  { weight: 2, arbitrary: person.map((who) => `UPDATE $t SET dept = if(dept = 'a', 'b', 'a') WHERE who = ${who}`) },
  person.map((who) => `DELETE FROM $t WHERE who = ${who} AND who > 1`),
  fc.constantFrom(
    'UPDATE $t SET pay = 0',
    'CREATE OR REPLACE TABLE $t AS FROM $t ORDER BY who DESC',
    'BEGIN; CREATE TEMP TABLE kept AS FROM $t; DELETE FROM $t; INSERT INTO $t FROM kept; COMMIT; DROP TABLE kept',
    'ALTER TABLE $t RENAME TO $tx',
    'ALTER TABLE $t ADD COLUMN IF NOT EXISTS extra INT DEFAULT 3',
    `CALL ducklake_flush_inlined_data('lake')`,
    `CALL ducklake_merge_adjacent_files('lake')`,
  ),
);

// The column `who` tells the truth, and the reader is not shown it.
test('without a key, the changes of a row are those that were made to it', async () => {
  const histories = fc.sample(
    fc.tuple(fc.array(statement, { minLength: 10, maxLength: 14 }), fc.boolean()),
    scale(1, 60),
  );
  for (const [statements, isInlined] of histories) {
    const lake = await TestLake.create('duckdb', { attach: isInlined ? undefined : 'DATA_INLINING_ROW_LIMIT 0' });
    await lake.run(
      `CREATE TABLE t AS SELECT i::INT AS who, 'a' AS dept, 'name ' || i AS name, 0 AS pay FROM range(4) r(i)`,
    );
    const lives = [0, 1, 2, 3].map(() => ({
      changes: ['1 a 0'],
      state: 'a 0',
      at: [] as { id: number; name: string; json: string }[],
    }));
    let name = 't';
    for (const sql of ['', ...statements]) {
      if (sql) await lake.run(sql.replaceAll('$t', name));
      if (sql.includes('RENAME')) name += 'x';
      const id = await lake.head();
      const rows = await lake.rows(`SELECT who, dept || ' ' || pay AS state, to_json(r)::TEXT AS json FROM ${name} r`);
      lives.forEach((life, who) => {
        const row = rows.find((one) => one.who === who);
        const state = String(row?.state ?? 'gone');
        if (state !== life.state) life.changes.push(`${id} ${(life.state = state)}`);
        if (row) life.at.push({ id, name, json: String(row.json).replace(/"who":\d,/, '') });
      });
    }
    const reader = readerOf(lake, { tables: [{ match: '*', exclude_columns: 'who' }] });
    for (const [who, { changes, at }] of lives.entries()) {
      const { id, name, json } = at[Math.floor(((at.length - 1) * who) / 3)];
      const address = { table: { schema: 'main', name }, snapshotId: id, cells: {}, digest: digestOf(json) };
      const { steps, caveat } = await reader.read((reading) => rowLife(reading, reader.settings.tables, address, 100));
      const found = steps.flatMap(({ event: { snapshot, after, isByRename } }) => {
        const row = after && JSON.parse(after);
        return isByRename ? [] : `${snapshot.id} ${row ? `${row.dept} ${row.pay}` : 'gone'}`;
      });
      // Only a merge loses a row, and then the trail must say so.
      const [lostStart, lostEnd] = [
        steps[0].event.op === 'c' && steps[0],
        steps.at(-1)!.event.op === 'd' && steps.at(-1),
      ].map((step) => step && step.doubt === 'rewritten' && statements.some((sql) => sql.includes('merge')));
      const from = lostStart ? changes.indexOf(found[0]) : 0;
      const expected = lostEnd ? [...changes.slice(from, from + found.length - 1), found.at(-1)] : changes.slice(from);
      expect({ found, caveat }, JSON.stringify({ who, id, isInlined, statements })).toEqual({ found: expected });
    }
    await reader.close();
    lake.close();
  }
});
