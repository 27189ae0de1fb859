import { isDeepStrictEqual } from 'node:util';
import { literal } from '../../engine/sql.js';
import { messageOf } from '../../errors/error.js';
import { ownRange, type MirrorBatch } from '../../source/batch.js';
import type { Position } from '../../source/position.js';
import type { TableName } from '../../source/schema.js';
import { TryAgain } from '../attached/dialect.js';
import { leftoversOf, prune } from '../attached/leftovers.js';
import { MIRROR } from '../attached/mirror-file.js';
import { writeBatch, type Wrote } from '../attached/write-batch.js';
import type { Followed, Leftover } from '../leftovers.js';
import type { EventCount, Sink, SinkContext } from '../sink.js';
import { Attachment } from './attachment.js';
import { LakeDialect } from './dialect.js';
import { overruleInlining } from './inlining.js';
import { LakeOffset } from './lake-offset.js';
import { Partitioning } from './partitioning.js';
import type { LakeOptions } from './settings.js';
import { surveyTarget } from './survey.js';

/** After this many, a conflict is reported as an outage, and the batch is planned again. */
const MOST_CONFLICTS = 5;

function commitMessage(batch: MirrorBatch, pipeline: string): string {
  const { from, to } = ownRange(batch);
  const range =
    from && from.snapshotId < to.snapshotId
      ? `Snapshots ${from.snapshotId + 1} to ${to.snapshotId}`
      : `As of snapshot ${to.snapshotId}`;
  const { author, message, extraInfo } = batch.commit ?? {
    author: 'lakewake',
    message: `${range} of ${pipeline}`,
    extraInfo: null,
  };
  const [who, what, more] = [author, message, extraInfo].map((text) => literal(text?.replaceAll('\0', '')));
  return `CALL ducklake_set_commit_message('${MIRROR}', ${who}, ${what}, extra_info => ${more})`;
}

/** Another lake, with the tables of the one that is read. A crash leaves its last snapshot, and perhaps orphaned files. */
export class LakeMirror implements Sink<MirrorBatch> {
  readonly #withEqualRows = new Set<string>();

  private constructor(
    private readonly context: SinkContext,
    private readonly options: LakeOptions,
    private readonly attachment: Attachment,
    private readonly offset: LakeOffset,
    readonly position: Position | undefined,
  ) {}

  static async open(context: SinkContext, options: LakeOptions): Promise<LakeMirror> {
    const target = await surveyTarget(context, options);
    const attachment = await Attachment.open(context, target, options.secrets);
    if (!target.exists) await attachment.create();
    const offset = new LakeOffset(attachment, context);
    return new LakeMirror(context, options, attachment, offset, await attachment.use(() => offset.claim()));
  }

  apply(batch: MirrorBatch): Promise<EventCount[]> {
    const { attachment, context, options } = this;
    const { session } = attachment;
    let [conflicts, partitioning] = [0, undefined as Partitioning | undefined];
    return attachment.use(async () => {
      const changed = batch.changes.flatMap((change) =>
        change.kind === 'drop' ? [] : (change.previous ?? change.table),
      );
      await overruleInlining(session, [...changed, { schema: '_lakewake', name: 'offsets' }]);
      return writeBatch(session, batch, context, {
        onDrop: options.on_drop ?? 'drop',
        takesViews: options.views ?? true,
        dialect: (workspace, inventory) =>
          new LakeDialect(attachment, partitioning, workspace, inventory, context, this.#withEqualRows),
        transaction: (write) =>
          this.#commit(batch, async () => {
            partitioning = batch.definitions && (await new Partitioning(session, batch.definitions).load());
            return write();
          }).catch((error: unknown) => {
            throw /Transaction conflict/.test(messageOf(error)) && ++conflicts <= MOST_CONFLICTS
              ? new TryAgain()
              : error;
          }),
      });
    });
  }

  leftovers(followed: Followed): Promise<Leftover[]> {
    return this.attachment.use(() => leftoversOf(this.attachment.session, followed));
  }

  prune(table: TableName): Promise<string | undefined> {
    return this.attachment.use(async () => {
      await this.offset.requireUnfenced();
      return prune(this.attachment.session, table);
    });
  }

  close(): Promise<void> {
    return this.attachment.close();
  }

  async #commit(batch: MirrorBatch, write: () => Promise<Wrote>): Promise<EventCount[]> {
    const { offset } = this;
    const { session } = this.attachment;
    await offset.requireUnfenced();
    const { counts, noteCommitted } = await session.transaction(async () => {
      await offset.begin();
      const { counts, isChanged } = await write();
      // The target's readers are told which tables stand behind.
      if (!isChanged && batch.from && isDeepStrictEqual(batch.from.behind, batch.to.behind)) return { counts };
      await session.run(commitMessage(batch, this.context.owner.name));
      return { counts, noteCommitted: await offset.store(batch.to) };
    });
    await (noteCommitted ? noteCommitted() : offset.skipTo(batch.to));
    return counts;
  }
}
