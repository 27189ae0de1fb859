import { createCipheriv, createDecipheriv, randomBytes, type CipherGCMTypes } from 'node:crypto';
import { open, writeFile } from 'node:fs/promises';
import type { Workspace } from '../../engine/workspace.js';
import { decryptionOption, pathLiteral } from '../storage.js';

type Edit = (footer: Buffer) => Promise<void>;

/** A file ends in its footer's length and the magic. */
const TAIL_BYTES = 8;
const [NONCE_BYTES, TAG_BYTES] = [12, 16];
/** Thrift's header for `aad_file_unique`, where that is the cipher's first setting. */
const FILE_ID_FIELD = 0x28;
const FOOTER_MODULE = 0;

/** An encrypted footer is the cipher's settings, then a length, a nonce, the sealed footer and its tag. */
async function editSealed(bytes: Buffer, key: Buffer, edit: Edit): Promise<void> {
  let start = 0;
  while (bytes.readUInt32LE(start) !== bytes.length - start - 4) start++;
  const nonce = bytes.subarray(start + 4, start + 4 + NONCE_BYTES);
  const [sealed, tag] = [bytes.subarray(start + 4 + NONCE_BYTES, -TAG_BYTES), bytes.subarray(-TAG_BYTES)];
  const signed = Buffer.from(
    bytes[2] === FILE_ID_FIELD ? [...bytes.subarray(4, 4 + bytes.readUInt8(3)), FOOTER_MODULE] : [],
  );
  const algorithm = `aes-${key.length * 8}-gcm` as CipherGCMTypes;
  const decipher = createDecipheriv(algorithm, key, nonce).setAAD(signed).setAuthTag(tag);
  const footer = Buffer.concat([decipher.update(sealed), decipher.final()]);
  await edit(footer);
  nonce.set(randomBytes(NONCE_BYTES));
  const cipher = createCipheriv(algorithm, key, nonce).setAAD(signed);
  sealed.set(Buffer.concat([cipher.update(footer), cipher.final()]));
  tag.set(cipher.getAuthTag());
}

/** Changes bytes of a Parquet file's footer in place. An encrypted file stays encrypted. */
export async function editFooter(path: string, keyBase64: string | null, edit: Edit): Promise<void> {
  const file = await open(path, 'r+');
  try {
    const end = (await file.stat()).size - TAIL_BYTES;
    const length = (await file.read(Buffer.alloc(4), 0, 4, end)).buffer.readUInt32LE();
    const { buffer: bytes } = await file.read(Buffer.alloc(length), 0, length, end - length);
    await (keyBase64 ? editSealed(bytes, Buffer.from(keyBase64, 'base64'), edit) : edit(bytes));
    await file.write(bytes, 0, length, end - length);
  } finally {
    await file.close();
  }
}

/** A footer's schema, in its own order. DuckDB parses it from a file of nothing else. */
export async function schemaOfFooter(
  workspace: Workspace,
  folder: string,
  footer: Buffer,
): Promise<{ name: string; fieldId: number | null; logicalType: string }[]> {
  const path = workspace.filePath(folder, 'parquet');
  const length = Buffer.alloc(4);
  length.writeUInt32LE(footer.length);
  await writeFile(path, ['PAR1', footer, length, 'PAR1']);
  return workspace.session.rows(
    `SELECT name, field_id::INTEGER AS "fieldId", coalesce(logical_type, '') AS "logicalType" FROM parquet_schema(${pathLiteral(path)})`,
  );
}

/** The types that the engine reads a file's columns as. */
export async function describeFile(
  { session }: Workspace,
  { path, encryptionKey }: { path: string; encryptionKey: string | null },
): Promise<string[]> {
  const options = ['hive_partitioning = false', ...(encryptionKey ? [decryptionOption(encryptionKey)] : [])];
  const columns = await session.rows<{ column_type: string }>(
    `DESCRIBE FROM read_parquet(${pathLiteral(path)}, ${options.join(', ')})`,
  );
  return columns.map(({ column_type }) => column_type);
}
