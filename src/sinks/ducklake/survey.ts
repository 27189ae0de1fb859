import { errorCodes, explain, hasCode, LakewakeError } from '../../errors/error.js';
import { parseCatalog, type CatalogLocation } from '../../source/catalog/location.js';
import { isRemote } from '../../source/data-paths.js';
import { Lake } from '../../source/lake.js';
import { isAttachable } from '../../source/scan/extension-scan.js';
import { realPath, resolvePath } from '../../util/local-path.js';
import { hasDatabase } from '../attached/mirror-file.js';
import type { SinkContext } from '../sink.js';
import type { LakeOptions } from './settings.js';

/** The target lake, as it was found before anything was attached. */
export interface Target {
  location: Exclude<CatalogLocation, { kind: 'quack' }>;
  metadataSchema: string;
  /** Absolute, and with a slash at its end. */
  dataPath: string;
  exists: boolean;
  /** Its newest snapshot. */
  head?: number;
  /** The snapshot to attach, for reading. */
  pinnedTo?: number;
  isEncrypted: boolean;
}

function asFolder(path: string): string {
  return `${(isRemote(path) ? path.replace(/^s3[an]:/, 's3:') : realPath(path)).replace(/\/$/, '')}/`;
}

function refused(message: string, remedy: string): LakewakeError {
  return new LakewakeError('SETTINGS_INVALID', message, { remedy });
}

/** The reader's errors speak of the lake that is followed. */
function asSinkError(thrown: unknown): LakewakeError {
  const error = explain(thrown);
  const message = `The target lake cannot be used. ${error.message}`;
  if (error.code === 'LAKE_FORMAT_UNSUPPORTED') return new LakewakeError('TARGET_FORMAT_UNSUPPORTED', message);
  if (error.code === 'NOT_A_DUCKLAKE')
    return new LakewakeError('SINK_FOREIGN', message, { remedy: 'Choose another path.' });
  if (errorCodes[error.code].scope !== 'lake') return error;
  return new LakewakeError('SINK_UNAVAILABLE', message, {
    remedy: "Check the sink's `catalog`, and that its database exists.",
  });
}

async function lookAt(
  { owner, signal, log }: SinkContext,
  options: LakeOptions,
): Promise<Pick<Target, 'dataPath' | 'isEncrypted' | 'head'>> {
  const { catalog, baseFolder, metadata_schema: metadataSchema, data_path: dataPath } = options;
  const lake = await Lake.open({ catalog, baseFolder, metadataSchema, dataPath }, { signal, log });
  try {
    if (lake.id === owner.lakeId)
      throw refused(
        `The target of sink ${owner.sink} is the lake that it reads, or a copy of its catalog.`,
        'Choose another catalog.',
      );
    const history = await lake.historyAtHead();
    if (isAttachable(history))
      return { dataPath: lake.paths.locate([]), isEncrypted: lake.encrypted, head: (await lake.head()).id };
    const what = history.format.isAttachable ? 'a column type' : `format ${history.format.version}`;
    throw new LakewakeError('TARGET_FORMAT_UNSUPPORTED', `The target lake has ${what}, which DuckDB 1.5 cannot write.`);
  } finally {
    await lake.close();
  }
}

/** Reads the target as any lake is read, which changes nothing, and refuses one that must not be written. */
export async function surveyTarget(context: SinkContext, options: LakeOptions): Promise<Target> {
  const { baseFolder, data_path: given, encrypted } = options;
  const location = parseCatalog(options) as Target['location'];
  const isOnServer = location.kind === 'postgres';
  const found =
    isOnServer || hasDatabase(location.path)
      ? await lookAt(context, options).catch((error: unknown) => {
          if (!isOnServer || !hasCode(error, 'NOT_A_DUCKLAKE')) throw asSinkError(error);
        })
      : undefined;
  const wanted =
    found?.dataPath ??
    (given && (isRemote(given) ? given : resolvePath(given, baseFolder))) ??
    (isOnServer ? undefined : `${location.path}.files`);
  if (!wanted)
    throw refused(
      'The target lake is new, and has no data path.',
      'Give the sink a `data_path` in a settings file, or create the lake first.',
    );
  const [dataPath, ofSource] = [asFolder(wanted), context.source && asFolder(context.source.dataPath)];
  // Cleaning up either lake would remove the other's files as orphans.
  if (ofSource && (dataPath.startsWith(ofSource) || ofSource.startsWith(dataPath)))
    throw refused(
      `The data paths of the two lakes overlap: ${ofSource} and ${dataPath}.`,
      'Give the sink a `data_path` of its own.',
    );
  return {
    location,
    metadataSchema: options.metadata_schema ?? (isOnServer ? 'public' : 'main'),
    dataPath,
    exists: !!found,
    head: found?.head,
    isEncrypted: found?.isEncrypted ?? encrypted ?? context.source?.isEncrypted ?? false,
  };
}
