import type { Settings, SinkSettings } from '../config/settings.js';
import { withLakeView, type LakeView } from '../control/lake-view.js';
import { sinkContext } from '../control/sink-context.js';
import { statusOf, type Status } from '../control/status.js';
import { explain, hasCode } from '../errors/error.js';
import { newRecord, offsetCopyOf, recordedError, type SinkRecord } from '../offsets/record.js';
import { asUnselected } from '../sinks/leftovers.js';
import { withInspection, type CommandOptions } from './inspect.js';

const COMMANDS_SHOWN = 10;

/** With `offsets: none` it asks the sinks themselves, and cannot tell whether they are running. */
export function readStatus(settings: Settings, options: CommandOptions): Promise<Status> {
  return withLakeView(settings, options, (view) => statusThrough(view, settings, options));
}

export async function statusThrough(view: LakeView, settings: Settings, options: CommandOptions): Promise<Status> {
  const store = await view.store();
  const stored = settings.offsets === 'lake' ? await store.list() : { records: [], now: new Date() };
  const isListed = ({ name }: SinkSettings): boolean =>
    stored.records.some((record) => record.name === settings.name && record.sink === name);
  const unlisted = settings.sinks.filter((sink) => sink.driver.replica?.id() && !isListed(sink));
  // A mirror that may only read the lake has no record there.
  const isReadOnly =
    unlisted.length > 0 &&
    (await store.checkWritable().then(
      () => false,
      (error) => hasCode(error, 'OFFSETS_DENIED'),
    ));
  const sinks = settings.offsets === 'none' ? settings.sinks : isReadOnly ? unlisted : [];
  stored.records.push(...(await askSinks(view, { ...settings, sinks }, options)));
  const status = await view.read((lake) => statusOf(lake, settings, stored));
  return { ...status, commands: await store.commands(COMMANDS_SHOWN) };
}

async function askSinks(view: LakeView, settings: Settings, options: CommandOptions): Promise<SinkRecord[]> {
  const now = new Date();
  const ask = (sink: SinkSettings): Promise<SinkRecord | undefined> =>
    view.read(async (lake) => {
      const context = sinkContext(settings, sink, lake, options);
      const record = newRecord(context.owner, now);
      try {
        return await withInspection(sink, context, async (inspection) => ({
          ...record,
          ...offsetCopyOf(inspection.position),
          unselected: asUnselected((await inspection.leftovers?.(inspection.position)) ?? []),
        }));
      } catch (error) {
        // What it needs is unknown, so nothing may be called safe to expire.
        return { ...record, needed_snapshot_id: 0, error: recordedError(explain(error)) };
      }
    });
  return (await Promise.all(settings.sinks.map(ask))).filter((record) => record !== undefined);
}
