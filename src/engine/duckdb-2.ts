import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';

/** Runs the statements that it is sent, and answers each with rows or an error. It ends when its parent does. */
const SERVER = `
  const opened = require(process.argv[1]).DuckDBInstance
    .create(':memory:', { autoinstall_known_extensions: 'false', threads: '1' })
    .then((instance) => instance.connect());
  process.on('message', (sql) =>
    opened.then((connection) => connection.runAndReadAll(sql)).then(
      (result) => process.send({ rows: result.getRowObjectsJson() }),
      (error) => process.send({ error: error.message }),
    ),
  );`;

export type Query = <Row>(sql: string) => Promise<Row[]>;

/** Where the optional package with DuckDB 2.0 lies. Undefined if it was left out of the installation. */
export function findDuckdb2(): string | undefined {
  try {
    return createRequire(import.meta.url).resolve('duckdb-2');
  } catch {
    return undefined;
  }
}

/** Lends DuckDB 2.0, in a process of its own: two DuckDBs cannot share one, and its memory goes with it. */
export async function withDuckdb2<Result>(module: string, work: (query: Query) => Promise<Result>): Promise<Result> {
  const child = spawn(process.execPath, ['--eval', SERVER, module], { stdio: ['ignore', 'ignore', 'pipe', 'ipc'] });
  let output = '';
  child.stderr?.setEncoding('utf8').on('data', (text: string) => (output += text));
  const ended = once(child, 'close');
  const query: Query = async <Row>(sql: string) => {
    // A failure to send shows as the process's end.
    child.send(sql, () => undefined);
    const [answer] = (await Promise.race([once(child, 'message'), ended.then(() => [])])) as [
      { rows?: Row[]; error?: string }?,
    ];
    if (answer?.rows) return answer.rows;
    throw new Error(answer?.error ?? `DuckDB 2.0 ended early. ${/^\w*Error: .*/m.exec(output)?.[0] ?? ''}`);
  };
  try {
    return await work(query);
  } finally {
    child.kill('SIGKILL');
    await ended;
  }
}
