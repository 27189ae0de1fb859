import { join } from 'node:path';
import { Engine } from '../../engine/engine.js';
import { loadExtensions } from '../../engine/extensions.js';
import type { Session } from '../../engine/session.js';
import { literal } from '../../engine/sql.js';
import type { Logger } from '../../util/logger.js';

export interface Commit {
  author: string;
  message: string;
  sql: string;
}

const OPENING: Commit = {
  author: 'loader',
  message: 'Open the shop',
  sql: `CREATE TABLE products (id INTEGER, name VARCHAR, category VARCHAR, price DECIMAL(8,2), stock INTEGER);
    INSERT INTO products VALUES
      (1, 'Green tea', 'tea', 4.50, 120), (2, 'Earl Grey', 'tea', 4.20, 85), (3, 'Rooibos', 'tea', 3.90, 40),
      (4, 'Espresso beans', 'coffee', 12.50, 64), (5, 'Filter blend', 'coffee', 9.80, 72), (6, 'Decaf beans', 'coffee', 11.00, 18),
      (7, 'Glass teapot', 'ware', 24.00, 12), (8, 'Stoneware mug', 'ware', 8.50, 150), (9, 'Hand grinder', 'ware', 39.00, 9),
      (10, 'Shortbread', 'food', 3.20, 200), (11, 'Heather honey', 'food', 7.40, 33), (12, 'Dark chocolate', 'food', 2.90, 96);
    CREATE TABLE orders AS SELECT i::INTEGER AS id, (1 + i * 7 % 12)::INTEGER AS product_id, (1 + i % 3)::INTEGER AS quantity,
      ['north', 'south', 'east', 'west'][1 + i % 4] AS region, 'open' AS status FROM range(1, 13) t(i)`,
};

/** What the demo tells. The wrong price is the one that it suggests undoing. */
export const WRONG_PRICE: Commit = {
  author: 'pricing-job',
  message: 'Apply the spring price list',
  sql: `UPDATE products SET price = CASE id WHEN 4 THEN 1.25 WHEN 7 THEN 26.00 ELSE price END`,
};

export const STORY: Commit[] = [
  {
    author: 'checkout',
    message: 'Take an order',
    sql: `INSERT INTO orders VALUES (13, 9, 1, 'north', 'open'); UPDATE products SET stock = stock - 1 WHERE id = 9`,
  },
  WRONG_PRICE,
  {
    author: 'migration',
    message: 'Record the carrier',
    sql: `ALTER TABLE orders ADD COLUMN carrier VARCHAR; UPDATE orders SET status = 'shipped', carrier = 'post' WHERE id <= 2`,
  },
  {
    author: 'nightly-rebuild',
    message: 'Rebuild the orders table',
    sql: `CREATE OR REPLACE TABLE orders AS SELECT * FROM orders WHERE region <> 'west'`,
  },
];

/** The nth commit of a day's trade, which can go on for ever. */
export function trade(n: number): Commit {
  const some = (outOf: number): string => `hash(id, ${n}) % ${outOf} = 0`;
  const commits: Commit[] = [
    {
      author: 'checkout',
      message: 'Take new orders',
      sql: `INSERT INTO orders SELECT ${100 + n * 40} + i, 1 + hash(i, ${n}) % 12, 1 + hash(${n}, i) % 4,
        ['north', 'south', 'east', 'west'][1 + (i + ${n}) % 4], 'open', NULL FROM range(${3 + ((n * 17) % 37)}) t(i)`,
    },
    {
      author: 'warehouse',
      message: 'Ship what is packed',
      sql: `UPDATE orders SET status = 'shipped', carrier = ['post', 'courier'][1 + id % 2] WHERE status = 'open' AND ${some(2)}`,
    },
    {
      author: 'pricing-job',
      message: 'Sync the supplier’s catalogue',
      sql: `UPDATE products SET price = CASE WHEN ${some(2)} THEN price + (${n % 5} - 2) * 0.10 ELSE price END,
          stock = stock + ${(n % 7) + 3} WHERE price > 2 AND id <> 7 AND hash(${n}, id) % 4 > 0;
        DELETE FROM products WHERE id > 12;
        INSERT INTO products VALUES (${100 + n}, 'Guest roast no. ${n}', 'coffee', ${10 + (n % 6)}.50, 24)`,
    },
    {
      author: 'archiver',
      message: 'Archive delivered orders',
      sql: `DELETE FROM orders WHERE status = 'shipped' AND NOT ${some(4)}`,
    },
  ];
  return commits[[0, 1, 0, 2, 1, 0, 3][n % 7]!]!;
}

/** The writer of the demo's lake. It stands for the user's own jobs. */
export class Shop {
  private constructor(
    readonly catalog: string,
    private readonly engine: Engine,
    private readonly session: Session,
  ) {}

  static async open(folder: string, log: Logger): Promise<Shop> {
    const engine = await Engine.open({ log });
    try {
      const shop = new Shop(join(folder, 'shop.ducklake'), engine, await engine.connect());
      await loadExtensions(shop.session, ['ducklake'], { log, fallBack: true });
      const data = literal(join(folder, 'data'));
      await shop.session.run(`ATTACH ${literal(`ducklake:${shop.catalog}`)} AS shop (DATA_PATH ${data}); USE shop`);
      await shop.commit(OPENING);
      return shop;
    } catch (error) {
      await engine.close();
      throw error;
    }
  }

  /** Returns the id of the newest snapshot. */
  async commit({ author, message, sql }: Commit): Promise<number> {
    await this.session.transaction(() =>
      this.session.run(`${sql}; CALL set_commit_message(${literal(author)}, ${literal(message)})`),
    );
    return this.session.count('FROM current_snapshot()');
  }

  close(): Promise<void> {
    return this.engine.close();
  }
}
