import { gunzipSync, gzipSync } from 'node:zlib';
import type { Zstd } from '@hpcc-js/wasm-zstd';
import { decompress as unzstd } from 'fzstd';
import { compressFrameSync, decompressFrameSync } from 'lz4-napi';
import { compressSync as snappy, uncompressSync } from 'snappy';

/** In the order of Kafka's ids for them. */
export const COMPRESSIONS = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] as const;
export type Compression = (typeof COMPRESSIONS)[number];

const JAVA_SNAPPY = Buffer.from('\x82SNAPPY\0', 'latin1');
const JAVA_SNAPPY_HEADER_BYTES = 16;

let zstd: Zstd | undefined;

/** Await it before compressing in that way. */
export async function loadCompressor(compression: Compression): Promise<void> {
  if (compression === 'zstd') zstd ??= await (await import('@hpcc-js/wasm-zstd')).Zstd.load();
}

/** Java writes a header, and then blocks with their lengths. Other clients write one bare block, which Java reads too. */
function unsnappy(bytes: Buffer): Buffer {
  const uncompress = (block: Buffer): Buffer => uncompressSync(block, { asBuffer: true }) as Buffer;
  if (!JAVA_SNAPPY.equals(bytes.subarray(0, JAVA_SNAPPY.length))) return uncompress(bytes);
  const blocks = [];
  for (let at = JAVA_SNAPPY_HEADER_BYTES; at < bytes.length;)
    blocks.push(uncompress(bytes.subarray(at + 4, (at += 4 + bytes.readUInt32BE(at)))));
  return Buffer.concat(blocks);
}

const asBuffer = ({ buffer, byteOffset, length }: Uint8Array): Buffer => Buffer.from(buffer, byteOffset, length);

export const CODECS: Record<Compression, Record<'compress' | 'decompress', (bytes: Buffer) => Buffer>> = {
  none: { compress: (bytes) => bytes, decompress: (bytes) => bytes },
  gzip: { compress: (bytes) => gzipSync(bytes, { level: 2 }), decompress: gunzipSync },
  snappy: { compress: (bytes) => snappy(bytes), decompress: unsnappy },
  lz4: { compress: (bytes) => compressFrameSync(bytes), decompress: decompressFrameSync },
  // The compressor's own reader guesses at the size of a frame that does not state it, as Java's do not.
  zstd: { compress: (bytes) => asBuffer(zstd!.compress(bytes, 1)), decompress: (bytes) => asBuffer(unzstd(bytes)) },
};
