// node outside-writer.js ATTACH_SQL COMMITS: a writer in a process of its own. Any failed commit ends it with exit 1.
import { DuckDBInstance } from '@duckdb/node-api';

const [attach, commits] = [process.argv[2], Number(process.argv[3])];
const connection = await (await DuckDBInstance.create(':memory:', { threads: '1' })).connect();
await connection.run(`SET autoinstall_known_extensions = false; ${attach}`);

for (let commit = 0; commit < commits; commit++) {
  const first = commit * 20;
  const statements = [
    `INSERT INTO lake.orders SELECT range, 0 FROM range(${first}, ${first + 20})`,
    `INSERT INTO lake.orders VALUES (${first}, 0)`,
    `UPDATE lake.orders SET v = v + 1 WHERE id % 7 = ${commit % 7} AND id > ${first - 200}`,
    `INSERT INTO lake.orders VALUES (${first}, 0)`,
    `DELETE FROM lake.orders WHERE id = ${first - 60}`,
  ];
  await connection.run(statements[commit % statements.length]);
  // Short-lived jobs attach anew, which is when a reader's lock would fail them.
  if (commit % 10 === 9) await connection.run(`DETACH lake; ${attach}`);
  if (commit % 50 === 49)
    await connection.run(`CALL ducklake_flush_inlined_data('lake'); CALL ducklake_merge_adjacent_files('lake')`);
  console.log(commit + 1);
}
await connection.run('DETACH lake');
