import type { Engine } from '../../engine/engine.js';
import { hasTooManyHungCalls, hungCalls } from '../../engine/hung-calls.js';
import type { Session } from '../../engine/session.js';
import type { Relation } from '../../engine/sql.js';
import { LakewakeError } from '../../errors/error.js';
import { LOOKS, silentCatalog } from '../../postgres/silence.js';
import { withGrace } from '../../util/grace.js';

/** DuckDB reports no progress for a remote query, so its rows are counted as they arrive. */
const COUNTER = 'memory.main.lakewake_catalog_rows';

/**
 * Keeps retries from adding a hung call each. Once there is one, DuckDB connects again only after `isSilent` has tried
 * the catalog on a connection that can be cut.
 */
export async function refuseToHangAgain(engine: Engine, isSilent: () => Promise<boolean>): Promise<void> {
  if (hasTooManyHungCalls()) {
    const message = `${hungCalls()} calls still wait on connections that the catalog neither answers nor closes.`;
    throw new LakewakeError('CATALOG_UNAVAILABLE', message, {
      remedy: 'Restart lakewake, or the pooler or proxy that holds those connections.',
    });
  }
  if (hungCalls() && (await isSilent())) throw silentCatalog(engine.timeoutMs);
}

/** Gives up on a catalog's server that neither ends a statement nor sends rows for the engine's time-out. */
export class CatalogDeadline {
  private constructor(
    readonly timeoutMs: number,
    private readonly observer: Session,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** After the signal, the server gets only a moment. */
  static async open(engine: Engine, signal = engine.signal): Promise<CatalogDeadline> {
    const observer = await engine.connect();
    await observer.run(`CREATE SEQUENCE IF NOT EXISTS ${COUNTER}; SELECT nextval('${COUNTER}')`);
    return new CatalogDeadline(engine.timeoutMs, observer, signal);
  }

  /** The rows of a table function that asks the server. Each is a sign of life. */
  rowsOf(call: string): Relation {
    return `SELECT * FROM ${call} WHERE nextval('${COUNTER}') > 0`;
  }

  /** Runs `work`, which talks to the server on this session. After a time-out, the session is of no more use. */
  async watch<Result>(session: Session, work: () => Promise<Result>, timeoutMs = this.timeoutMs): Promise<Result> {
    const giveUp = (): void => session.abandon(silentCatalog(timeoutMs));
    let [activity, silentLooks] = [session.activity, 0];
    let rows: number | undefined;
    const look = (): void => {
      const before = activity;
      activity = session.activity;
      silentLooks = activity === before && session.isBusy ? silentLooks + 1 : 0;
      if (silentLooks > LOOKS) return giveUp();
      if (this.observer.isBusy) return;
      // Not waited for, since the thread pool may be full.
      void this.observer.count(`SELECT currval('${COUNTER}')`).then(
        (count) => {
          if (count !== (rows ?? count)) silentLooks = 0;
          rows = count;
        },
        () => undefined,
      );
    };
    const timer = setInterval(look, timeoutMs / LOOKS);
    return withGrace(this.signal, giveUp, work).finally(() => clearInterval(timer));
  }
}
