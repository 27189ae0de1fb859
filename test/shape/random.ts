import { expect, test } from 'vitest';
import { kafkaTarget } from '../kafka/target.js';
import { newDatabase } from '../postgres/support/database.js';
import { driverFor } from '../postgres/support/direct.js';
import { changelogTarget } from '../postgres/support/targets.js';
import { follow, syncOnce } from '../support/follow.js';
import { CATALOG_KINDS, TestLake, withDuckdbFile } from '../support/lake.js';
import type { ChangeEvent } from '../support/replay.js';
import { scale } from '../support/scale.js';
import { duckdbTarget, memoryTarget } from '../support/targets.js';
import { randomShape } from './random-shapes.js';

type Tables = Record<string, Record<string, unknown>[]>;

/** A stream's old rows never get a column that is added later, so those count only in a mirror. */
function canonical(row: object, { withExtras = true } = {}) {
  const cells = Object.entries(row).filter(([name]) => withExtras || !name.startsWith('extra'));
  return JSON.stringify(cells.sort());
}

function bagOf(tables: Tables, options?: { withExtras: boolean }) {
  return Object.entries(tables)
    .flatMap(([name, rows]) => rows.map((row) => name + canonical(row, options)))
    .sort();
}

async function tablesBy(query: (sql: string) => Promise<unknown[]>, schema: string, toJson: string) {
  const tables: Tables = {};
  for (const name of await query(`SELECT table_name FROM information_schema.tables WHERE table_schema = '${schema}'`))
    tables[name as string] = (await query(`SELECT ${toJson}(t)::text FROM ${name} t`)).map((json) =>
      JSON.parse(json as string),
    );
  return tables;
}

async function mirrors() {
  const [file, database] = [duckdbTarget(), await newDatabase()];
  const readFile = () =>
    withDuckdbFile(file.path, (connection) =>
      tablesBy(async (sql) => (await connection.runAndReadAll(sql)).getRowsJS().flat(), 'main', 'to_json'),
    );
  return [
    { driver: file.driver, read: readFile },
    { driver: driverFor({ url: database.url }), read: () => tablesBy(database.values, 'public', 'row_to_json') },
  ];
}

function judgeStream(events: ChangeEvent[], truths: Map<number, Tables>) {
  const rows: string[] = [];
  const text = ({ source }: ChangeEvent, row: object) => source.table + canonical(row, { withExtras: false });
  let earlier = -1;
  for (const [snapshot, truth] of truths) {
    const own = events.filter(({ source }) => source.snapshot_id > earlier && source.snapshot_id <= snapshot);
    const removed = own.flatMap((event) => (event.before ? text(event, event.before) : []));
    const added = own.flatMap((event) => (event.after ? text(event, event.after) : []));
    expect(
      removed.filter((row) => added.includes(row)),
      `events that change nothing in ${snapshot}`,
    ).toEqual([]);
    for (const row of removed) expect(rows.splice(rows.indexOf(row), 1), `an old row in ${snapshot}`).toEqual([row]);
    rows.push(...added);
    expect(rows.toSorted(), `the rows at ${snapshot}`).toEqual(bagOf(truth, { withExtras: false }));
    earlier = snapshot;
  }
}

/** One half of the random shapes, so that two workers can share them. */
export function testHalfOfRandomShapes(half: 0 | 1) {
  const count = scale(1, 150);
  const firstSeed = Number(process.env.LAKEWAKE_TEST_SEED ?? 2) + half * count;

  test.each(Array.from({ length: count }, (_, index) => firstSeed + index))(
    'every sink equals the SELECT of shape %i after each commit, live and late',
    async (seed) => {
      // After an expiry, a late sink has no way to know of earlier names.
      const expires = seed % 3 === 0;
      const { tables, create, nextStep, truth } = randomShape(seed, { expires });
      const lake = await TestLake.create(CATALOG_KINDS[seed % CATALOG_KINDS.length]);
      const allStreams = async () => [memoryTarget(20), await changelogTarget(), await kafkaTarget()];
      const [liveMirrors, liveStreams] = [await mirrors(), await allStreams()];
      const live = await Promise.all(
        [...liveMirrors, ...liveStreams].map(({ driver }) => follow(lake, driver, { tables, start: 'earliest' })),
      );
      const truths = new Map<number, Tables>();
      const history: string[] = [];
      try {
        for (let step = 0; step < 14; step++) {
          history.push(step ? nextStep() : create);
          await lake.run(history[step]);
          const [{ id }] = await lake.rows('SELECT max(snapshot_id)::INT AS id FROM lake.snapshots()');
          truths.set(id as number, await truth(lake));
          await Promise.all(live.map(({ sync }) => sync()));
          const expected = bagOf(truths.get(id as number)!);
          for (const { read } of liveMirrors) expect(bagOf(await read())).toEqual(expected);
          for (const { follower } of live) {
            const [{ rows, shownRows = rows }] = follower.position!.tables;
            expect(shownRows).toBe(expected.length);
          }
        }
        expect(live.flatMap(({ logs }) => logs).filter(({ level }) => level === 'warn')).not.toContainEqual(
          expect.objectContaining({ message: expect.stringMatching(/Reconciling (?:it|the table)/) }),
        );
        for (const { events } of liveStreams) judgeStream(await events(), truths);
        if (expires) return;
        for (const { driver, events } of await allStreams()) {
          await syncOnce(lake, driver, { tables, start: 'earliest' });
          judgeStream(await events(), truths);
        }
        for (const { driver, read } of await mirrors()) {
          for (const [until, expected] of [[...truths][seed % truths.size], [...truths].at(-1)!]) {
            await syncOnce(lake, driver, { tables, until });
            expect(bagOf(await read())).toEqual(bagOf(expected));
          }
        }
      } catch (error) {
        console.error(JSON.stringify(tables), history.join(';\n'));
        throw error;
      }
    },
  );
}
