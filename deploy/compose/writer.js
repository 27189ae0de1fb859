// The sample writer: it makes the lake, then commits to it every second and maintains it now and then.
import { writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DuckDBInstance } from '@duckdb/node-api';

const { LAKE_URL, S3_ENDPOINT, S3_KEY, S3_SECRET, S3_DATA = 's3://lake/shop/' } = process.env;
const MAINTAIN_EVERY = 300;

const quoted = (text) => `'${text.replaceAll("'", "''")}'`;

const JOBS = [
  [
    'checkout',
    'New orders',
    `INSERT INTO orders SELECT (SELECT coalesce(max(id), 0) FROM orders) + n, 'open', 5 + random() * 200, now()
     FROM range(1, 21) AS numbers (n)`,
  ],
  ['warehouse', 'Shipped', `UPDATE orders SET status = 'shipped' WHERE status = 'open' AND id % 7 <> 0`],
  ['support', 'Cancelled', `DELETE FROM orders WHERE status = 'open' AND id % 7 = 0`],
];

process.on('SIGTERM', () => process.exit());

const lake = await (await DuckDBInstance.create()).connect();
await lake.run(`
  CREATE SECRET (TYPE s3, KEY_ID ${quoted(S3_KEY)}, SECRET ${quoted(S3_SECRET)}, ENDPOINT ${quoted(S3_ENDPOINT)},
    REGION 'us-east-1', URL_STYLE 'path', USE_SSL false);
  ATTACH ${quoted(`ducklake:postgres:${LAKE_URL}`)} AS lake (DATA_PATH ${quoted(S3_DATA)});
  USE lake;
  CALL lake.set_option('expire_older_than', '1 day');
  CREATE TABLE IF NOT EXISTS orders (id BIGINT, status VARCHAR, total DECIMAL(10, 2), placed_at TIMESTAMPTZ)`);
writeFileSync(join(tmpdir(), 'lake-exists'), '');

for (let commits = 0; ; commits++) {
  const [author, message, statement] = JOBS[commits % JOBS.length];
  await lake.run(`BEGIN; ${statement}; CALL lake.set_commit_message(${quoted(author)}, ${quoted(message)}); COMMIT`);
  if (commits % MAINTAIN_EVERY === MAINTAIN_EVERY - 1) await lake.run('CHECKPOINT lake');
  await sleep(1000);
}
