import { createHash } from 'node:crypto';
import { duckdbType, type Column, type Mask } from '../source/schema.js';

const BLOCK_BYTES = 64;

/** HMAC-SHA-256 of a value's text, as RFC 2104 builds it, since DuckDB has only the hash itself. */
function hmac(value: string, key: string): string {
  const bytes = Buffer.from(key);
  const block = Buffer.concat(
    [bytes.length > BLOCK_BYTES ? createHash('sha256').update(bytes).digest() : bytes],
    BLOCK_BYTES,
  );
  const padded = (pad: number): string => `unhex('${Buffer.from(block.map((byte) => byte ^ pad)).toString('hex')}')`;
  return `sha256(${padded(0x5c)} || unhex(sha256(${padded(0x36)} || encode(CAST(${value} AS VARCHAR)))))`;
}

export function maskedColumn(column: Column, mask: Mask): Column {
  return { ...column, ...(mask !== 'nullify' && { type: 'varchar', children: [] }), initialDefault: null };
}

export function maskedValue(column: Column, value: string, mask: Mask, key: string): string {
  if (mask === 'nullify') return `CAST(NULL AS ${duckdbType(column)})`;
  return mask === 'hash' ? hmac(value, key) : `CASE WHEN ${value} IS NOT NULL THEN '***' END`;
}
