import type { Session } from '../../engine/session.js';
import type { SinkContext } from '../sink.js';
import { Connection } from './connection.js';
import type { PostgresSettings } from './settings.js';
import { Transfer } from './transfer.js';

/** A sink's settings, with where its relative paths start. */
export interface Target {
  settings: PostgresSettings;
  baseFolder: string;
}

/** A session in Postgres, one in DuckDB, and the way between them. */
export interface Workspace {
  postgres: Connection;
  duckdb: Session;
  transfer: Transfer;
  settings: PostgresSettings;
  context: SinkContext;
  /** Tells the pipeline how many of the batch's rows are written, and how many the next step will write. */
  advance(rowsDone: number, rowsInHand?: number): void;
  close(): Promise<void>;
}

export async function openWorkspace({ settings, baseFolder }: Target, context: SinkContext): Promise<Workspace> {
  const postgres = new Connection({ url: settings.url, baseFolder }, context);
  const duckdb = await context.engine.connect();
  const transfer = new Transfer(postgres, duckdb, context);
  const progress = { done: 0, inHand: 0, share: 0 };
  const report = (): void => context.onProgress(progress.done + Math.floor(progress.inHand * progress.share));
  postgres.onAlive = report;
  transfer.onProgress = (share) => {
    progress.share = Math.max(progress.share, share);
    report();
  };
  return {
    postgres,
    duckdb,
    transfer,
    settings,
    context,
    advance(done, inHand = 0) {
      Object.assign(progress, { done, inHand, share: 0 });
      report();
    },
    async close() {
      await postgres.close();
      duckdb.close();
    },
  };
}
