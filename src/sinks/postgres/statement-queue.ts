import pg from 'pg';
import { rowObjects, sendTogether, type Statement } from '../../postgres/round-trip.js';
import { Batcher } from '../../util/batcher.js';

const IN_FAILED_TRANSACTION = '25P02';

export interface Result {
  rows: unknown[];
  rowCount: number;
  command: string;
}

/** Runs a request on the session. With `mayConnect`, on a new one if need be. */
type WithClient = (request: (client: pg.Client) => Promise<void>, mayConnect: boolean) => Promise<void>;

/** Several statements in one text, which only the simple protocol takes. */
function isScript({ sql, parameters }: Statement): boolean {
  return !parameters && sql.includes(';');
}

const parserOf = pg.types.getTypeParser as (typeId: number) => (text: string) => unknown;

/**
 * Sends the statements that are asked for together in one round trip, in the order asked. After one that fails the
 * rest are not run, and fail with its error.
 */
export class StatementQueue {
  readonly #batcher = new Batcher((statements: Statement[]) => this.#send(statements));
  #deferred: string[] = [];
  #lastError: unknown;

  constructor(private readonly withClient: WithClient) {}

  async ask(statement: Statement): Promise<Result> {
    // An error of theirs fails this statement too.
    for (const sql of this.#deferred.splice(0)) this.#batcher.add({ sql }).catch(() => undefined);
    const { result, index } = await this.#batcher.add(statement);
    if (index < result.results.length) return result.results[index]!;
    throw result.error;
  }

  /** Lets a statement whose answer does not matter travel with the next one. */
  defer(sql: string): void {
    this.#deferred.push(sql);
  }

  dropDeferred(): void {
    this.#deferred = [];
  }

  async #send(statements: Statement[]): Promise<{ results: Result[]; error?: unknown }> {
    const results: Result[] = [];
    const sendAll = async (client: pg.Client): Promise<void> => {
      for (let rest = statements; rest[0]; rest = statements.slice(results.length)) {
        const scriptAt = rest.findIndex(isScript);
        if (scriptAt === 0) {
          const { rows, rowCount, command } = [await client.query(rest[0].sql)].flat().at(-1)!;
          results.push({ rows, rowCount: rowCount ?? 0, command });
          continue;
        }
        const { answers, error } = await sendTogether(client, scriptAt < 0 ? rest : rest.slice(0, scriptAt));
        for (const answer of answers) {
          const [command = '', ...counts] = answer.tag.split(' ');
          results.push({ rows: rowObjects(answer, parserOf), rowCount: Number(counts.at(-1)) || 0, command });
        }
        // An error at the very end is that of a statement outside a transaction, as it commits.
        if (error && answers.length === rest.length) results.pop();
        if (error) throw error;
      }
    };
    try {
      await this.withClient(sendAll, statements[0]?.sql.startsWith('BEGIN') ?? false);
      return { results };
    } catch (error) {
      if (!(error instanceof pg.DatabaseError && error.code === IN_FAILED_TRANSACTION)) this.#lastError = error;
      return { results, error: this.#lastError ?? error };
    }
  }
}
