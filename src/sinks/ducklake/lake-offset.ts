import { createHash, randomUUID } from 'node:crypto';
import { literal } from '../../engine/sql.js';
import { LakewakeError, messageOf } from '../../errors/error.js';
import { decodeCursor, encodeCursor } from '../../offsets/cursor.js';
import type { Position } from '../../source/position.js';
import {
  CREATE_BOOKKEEPING,
  hasOwnTable,
  offsetRow,
  OFFSETS,
  readOwnPosition,
  takeOver,
} from '../attached/bookkeeping.js';
import type { SinkContext } from '../sink.js';
import type { Attachment } from './attachment.js';
import { withoutInlining } from './inlining.js';

const WRITER = 'lakewake_writer';

function digestOf(cursor: string | undefined): string {
  return createHash('sha256')
    .update(cursor ?? '')
    .digest('hex');
}

/**
 * The offset of a target lake. It is in `_lakewake.offsets`, and commits with the rows. Two transactions that replace it
 * conflict, so a batch commits only onto the offset that it began at.
 *
 * What must make no snapshot is in a plain table beside the catalog's own: which opening may write, and how far the
 * lake has been read since with nothing to change. Losing that table loses nothing.
 */
export class LakeOffset {
  readonly #epoch = randomUUID();
  readonly #writer: string;
  /** The cursor in `_lakewake.offsets`. */
  #stored: string | undefined;

  constructor(
    private readonly attachment: Attachment,
    private readonly context: SinkContext,
  ) {
    this.#writer = attachment.catalogTable(WRITER);
  }

  /** It fences nobody. */
  async read(): Promise<Position | undefined> {
    const { session } = this.attachment;
    this.#stored = await this.#readStored();
    if (this.#stored === undefined) return undefined;
    const [later] = await session
      .rows<{ cursor: string }>(`SELECT cursor FROM ${this.#writer} WHERE base = '${digestOf(this.#stored)}'`)
      .catch((error: Error) => (/^Catalog Error/.test(messageOf(error)) ? [] : Promise.reject(error)));
    return decodeCursor(this.context.owner, later?.cursor ?? this.#stored);
  }

  /** Fences every earlier opening, and gives the position. */
  async claim(): Promise<Position | undefined> {
    const { session } = this.attachment;
    const isUsed = await readOwnPosition(session, this.context);
    await session.run(`CREATE TABLE IF NOT EXISTS ${this.#writer} (epoch VARCHAR, base VARCHAR, cursor VARCHAR)`);
    await session.transaction(async () => {
      if (!(await session.run(`UPDATE ${this.#writer} SET epoch = '${this.#epoch}'`)))
        await session.run(`INSERT INTO ${this.#writer} (epoch) VALUES ('${this.#epoch}')`);
    });
    if (isUsed) await session.transaction(() => takeOver(session, this.context));
    return this.read();
  }

  /** Call it before a transaction. */
  async requireUnfenced(): Promise<void> {
    if (await this.attachment.session.count(`SELECT count(*) FROM ${this.#writer} WHERE epoch = '${this.#epoch}'`))
      return;
    throw this.#fenced();
  }

  /** Call it first in a transaction. */
  async begin(): Promise<void> {
    if ((await this.#readStored()) !== this.#stored) throw this.#fenced();
    if (this.#stored === undefined) await this.attachment.session.run(CREATE_BOOKKEEPING);
  }

  /** Call it last in a transaction, and what it gives after the commit. */
  async store(position: Position): Promise<() => void> {
    const { session } = this.attachment;
    const { owner } = this.context;
    if (this.#stored !== undefined) await withoutInlining(session, () => session.run(`DELETE FROM ${OFFSETS}`));
    await session.run(`INSERT INTO ${OFFSETS} VALUES ${offsetRow(owner, position)}`);
    return () => void (this.#stored = encodeCursor(owner, position));
  }

  /** Moves on without a snapshot, where the target is the same at both positions. */
  async skipTo(position: Position): Promise<void> {
    const cursor = literal(encodeCursor(this.context.owner, position));
    const update = `UPDATE ${this.#writer} SET base = '${digestOf(this.#stored)}', cursor = ${cursor} WHERE epoch = '${this.#epoch}'`;
    if (!(await this.attachment.session.run(update))) throw this.#fenced();
  }

  async #readStored(): Promise<string | undefined> {
    const { session } = this.attachment;
    if (!(await hasOwnTable(session, 'offsets'))) return undefined;
    const [row, second] = await session.rows<{ cursor: string }>(`SELECT cursor FROM ${OFFSETS}`);
    if (second) throw new LakewakeError('OFFSET_DAMAGED', 'The target lake has several rows in _lakewake.offsets.');
    return row?.cursor;
  }

  #fenced(): LakewakeError {
    return new LakewakeError('FENCED', 'Another instance has opened the target lake.');
  }
}
