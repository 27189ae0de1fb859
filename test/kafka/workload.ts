import { expect } from 'vitest';
import type { TestLake } from '../support/lake.js';
import { eventsIn, replay, rowsOf, type TestSink } from './support.js';

/**
 * A writer of a table with a key, `t`, and one without, `bag`. Every row that it changes gets a new value, so it knows
 * how many row images the topics must hold.
 */
export class Workload {
  readonly #lake: TestLake;
  readonly #images = { t: 0, bag: 0 };
  #queue: Promise<unknown> = Promise.resolve();
  #nextId = 0;
  #steps = 0;

  private constructor(lake: TestLake) {
    this.#lake = lake;
  }

  static async create(lake: TestLake) {
    await lake.run('CREATE TABLE t (id INT, version INT, note TEXT)', 'CREATE TABLE bag (n INT, version INT)');
    return new Workload(lake);
  }

  /** One commit that adds this many rows to each table, and changes and removes some. Gives its snapshot. */
  commit(rows: number) {
    return this.#inTurn(async () => {
      const [from, to, step] = [this.#nextId, (this.#nextId += rows), ++this.#steps];
      const recent = `BETWEEN ${from - rows} AND ${from - 1}`;
      await this.#lake.run('BEGIN');
      await this.#change('t', 1, `DELETE FROM t WHERE id ${recent} AND id % 5 = ${step % 5}`);
      await this.#change('t', 2, `UPDATE t SET version = ${step} WHERE id ${recent} AND id % 2 = 0`);
      await this.#change(
        't',
        1,
        `INSERT INTO t SELECT i, ${step}, md5(i::TEXT) FROM range(${from}, ${to}) r(i) ORDER BY 3`,
      );
      await this.#change('bag', 1, `DELETE FROM bag WHERE n ${recent} AND n % 3 = 0`);
      await this.#change(
        'bag',
        1,
        `INSERT INTO bag SELECT i - i % 2, ${step} FROM range(${from}, ${to}) r(i) ORDER BY hash(i)`,
      );
      await this.#lake.run('COMMIT');
      return this.#lake.head();
    });
  }

  /** Moves rows to other files, and gives them other row ids. */
  compact() {
    return this.#inTurn(() =>
      this.#lake.run(
        `CALL ducklake_flush_inlined_data('lake')`,
        `CALL ducklake_rewrite_data_files('lake', delete_threshold => 0.01)`,
        `CALL ducklake_merge_adjacent_files('lake')`,
      ),
    );
  }

  /** Makes small commits until the function that it returns is called. */
  keepWriting(pauseMs = 150) {
    let isWriting = true;
    const writing = (async () => {
      while (isWriting) {
        await this.commit(3);
        await new Promise((resolve) => setTimeout(resolve, pauseMs));
      }
    })();
    return () => ((isWriting = false), writing);
  }

  /** Asserts that the topics hold each change once and in order. */
  async expectDelivered(sink: Pick<TestSink, 'read'>) {
    for (const table of ['t', 'bag'] as const) {
      const records = await sink.read(table);
      const images = eventsIn(records).flatMap(({ before, after }) => [before, after]);
      expect(images.filter(Boolean).length, table).toBe(this.#images[table]);
      expect(replay(records).join('\n') === (await rowsOf(this.#lake, table)).join('\n'), table).toBe(true);
    }
  }

  async #change(table: 't' | 'bag', imagesPerRow: number, sql: string) {
    const { rowsChanged } = await this.#lake.connection.run(sql);
    this.#images[table] += imagesPerRow * rowsChanged;
  }

  #inTurn<Result>(work: () => Promise<Result>) {
    return (this.#queue = this.#queue.then(work)) as Promise<Result>;
  }
}
