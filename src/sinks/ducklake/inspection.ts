import type { MirrorBatch } from '../../source/batch.js';
import type { Table } from '../../source/schema.js';
import { readOwnPosition } from '../attached/bookkeeping.js';
import { inspectAttached, takenNames } from '../attached/inspection.js';
import { ok, type Finding } from '../findings.js';
import { NotRehearsed, type Inspection, type Rehearsal, type SinkContext } from '../sink.js';
import { Attachment } from './attachment.js';
import { LakeOffset } from './lake-offset.js';
import type { LakeOptions } from './settings.js';
import { surveyTarget } from './survey.js';

/** Undefined if there is no lake yet. */
async function look<Result>(
  context: SinkContext,
  options: LakeOptions,
  work: (attachment: Attachment) => Promise<Result>,
): Promise<Result | undefined> {
  const target = await surveyTarget(context, options);
  if (!target.exists) return undefined;
  const attachment = await Attachment.open(context, target, options.secrets);
  return attachment.use(() => work(attachment), { isReadOnly: true }).finally(() => attachment.close());
}

export async function checkLake(context: SinkContext, options: LakeOptions, tables: Table[]): Promise<Finding[]> {
  const findings = await look(context, options, async ({ session, target }) => {
    await readOwnPosition(session, context);
    return [
      ok(`The target lake can be read. Its files are in ${target.dataPath}.`),
      ...(await takenNames(session, tables)),
    ];
  });
  return findings ?? [ok('The target lake is new, and will be created.')];
}

/** A transaction that is rolled back would still write files. */
export async function rehearseLake(context: SinkContext, options: LakeOptions): Promise<Rehearsal<MirrorBatch>> {
  const refusal = new NotRehearsed('a lake cannot be written on trial. The step could be planned.');
  return {
    position: await look(context, options, (attachment) => new LakeOffset(attachment, context).read()),
    apply: ({ changes }) => (changes.length ? Promise.reject(refusal) : Promise.resolve()),
    close: () => Promise.resolve(),
  };
}

/** It sees the target at the snapshot of its offset, whatever is committed meanwhile. */
export async function inspectLake(context: SinkContext, options: LakeOptions): Promise<Inspection | undefined> {
  const target = await surveyTarget(context, options);
  if (!target.exists) return undefined;
  const attachment = await Attachment.open(context, { ...target, pinnedTo: target.head }, options.secrets);
  const letGo = await attachment
    .hold({ isReadOnly: true })
    .catch((error: Error) => Promise.reject(attachment.explain(error) as Error));
  return inspectAttached(
    attachment.session,
    () => new LakeOffset(attachment, context).read(),
    () => letGo().finally(() => attachment.close()),
  );
}
