import { crc32 } from '@node-rs/crc32';
import { RoaringBitmap32 } from 'roaring-wasm';
import { z } from 'zod';
import { LakewakeError } from '../../errors/error.js';

// The two shapes of a delete file of the format `puffin`: https://iceberg.apache.org/puffin-spec/

/** One `deletion-vector-v1` blob. */
export interface Vector {
  /** The snapshot up to which it holds every delete. A bare vector names none. */
  snapshotId: number | undefined;
  blob: Buffer;
}

const CONTAINER_MAGIC = 'PFA1';
const VECTOR_MAGIC = 0xd1d33964;
const VECTOR_TYPE = 'deletion-vector-v1';
/** A container ends in its footer's size, its flags and the magic. */
const TAIL_BYTES = 12;
const COMPRESSED_FOOTER = 1;
/** A vector's length, magic and count of bitmaps come before them, and its checksum after. */
const [HEADER_BYTES, CHECKSUM_BYTES] = [16, 4];

const footerSchema = z.object({
  blobs: z.array(
    z.object({
      type: z.string(),
      offset: z.int().nonnegative(),
      length: z.int().nonnegative(),
      'compression-codec': z.string().nullish(),
      properties: z.object({ 'ducklake-snapshot-id': z.coerce.number().int().optional() }).optional(),
    }),
  ),
});

function damaged(path: string, fault: string): LakewakeError {
  return new LakewakeError('FILE_UNREADABLE', `The deletion vector ${path} is damaged: ${fault}.`);
}

function unsupported(path: string, feature: string): LakewakeError {
  const message = `The delete file ${path} has ${feature}, which lakewake cannot read.`;
  return new LakewakeError('LAKE_FORMAT_UNSUPPORTED', message, {
    remedy: 'Upgrade lakewake, or skip the table with a `tables` rule.',
  });
}

function footerOf(file: Buffer, path: string): z.infer<typeof footerSchema> {
  const end = file.length - TAIL_BYTES;
  if (end < 0 || file.toString('latin1', end + 8) !== CONTAINER_MAGIC) throw damaged(path, 'it is cut short');
  if (file.readUInt32LE(end + 4) & COMPRESSED_FOOTER) throw unsupported(path, 'a compressed footer');
  try {
    return footerSchema.parse(JSON.parse(file.toString('utf8', end - file.readUInt32LE(end), end)));
  } catch {
    throw damaged(path, 'its footer cannot be read');
  }
}

/** A file's vectors, oldest first. There is at least one. */
export function vectorsOf(file: Buffer, path: string): Vector[] {
  if (file.toString('latin1', 0, 4) !== CONTAINER_MAGIC) return [{ snapshotId: undefined, blob: file }];
  const vectors = footerOf(file, path).blobs.map(({ type, offset, length, properties, 'compression-codec': codec }) => {
    if (type !== VECTOR_TYPE) throw unsupported(path, `a blob of the type "${type}"`);
    if (codec) throw unsupported(path, `a blob compressed with "${codec}"`);
    return { snapshotId: properties?.['ducklake-snapshot-id'], blob: file.subarray(offset, offset + length) };
  });
  if (vectors.length === 0) throw damaged(path, 'it holds no vector');
  if (vectors.length > 1 && vectors.some(({ snapshotId }) => snapshotId === undefined))
    throw damaged(path, 'one of its vectors names no snapshot');
  return vectors.sort((a, b) => (a.snapshotId ?? 0) - (b.snapshotId ?? 0));
}

function bitmapOf(blob: Buffer, path: string): RoaringBitmap32 {
  const end = blob.length - CHECKSUM_BYTES;
  if (end < HEADER_BYTES || blob.readUInt32BE(0) !== end - 4 || blob.readUInt32BE(4) !== VECTOR_MAGIC)
    throw damaged(path, 'it has the wrong length, or is no deletion vector');
  if (crc32(blob.subarray(4, end)) !== blob.readUInt32BE(end)) throw damaged(path, 'its checksum is wrong');
  // Each bitmap follows the high 32 bits that its positions share.
  const bitmaps = blob.readBigUInt64LE(8);
  if (bitmaps === 0n) return new RoaringBitmap32();
  if (bitmaps > 1n || blob.readUInt32LE(HEADER_BYTES) !== 0) throw unsupported(path, 'a row position beyond 2^32');
  try {
    return RoaringBitmap32.deserialize(blob.subarray(HEADER_BYTES + 4, end), 'portable');
  } catch {
    throw damaged(path, 'its bitmap cannot be read');
  }
}

/** The positions that each vector adds to those before it. */
export function* newPositions(
  vectors: readonly Vector[],
  path: string,
): Generator<{ snapshotId: number | undefined; positions: Uint32Array }> {
  const seen = new RoaringBitmap32();
  try {
    for (const { snapshotId, blob } of vectors) {
      const bitmap = bitmapOf(blob, path);
      const positions = bitmap.andNotInPlace(seen).toUint32Array();
      seen.orInPlace(bitmap);
      bitmap.dispose();
      yield { snapshotId, positions };
    }
  } finally {
    seen.dispose();
  }
}
