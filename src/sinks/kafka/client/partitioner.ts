const SEED = 0x9747b28c;
const MIX = 0x5bd1e995;

function murmur2(bytes: Uint8Array): number {
  const at = (index: number): number => bytes[index] ?? 0;
  const whole = bytes.length & ~3;
  let hash = SEED ^ bytes.length;
  for (let index = 0; index < whole; index += 4) {
    const word = Math.imul(at(index) | (at(index + 1) << 8) | (at(index + 2) << 16) | (at(index + 3) << 24), MIX);
    hash = Math.imul(hash, MIX) ^ Math.imul(word ^ (word >>> 24), MIX);
  }
  if (whole < bytes.length) {
    let rest = 0;
    for (let index = bytes.length - 1; index >= whole; index--) rest = (rest << 8) | at(index);
    hash = Math.imul(hash ^ rest, MIX);
  }
  hash = Math.imul(hash ^ (hash >>> 13), MIX);
  return hash ^ (hash >>> 15);
}

/** The partition that Java's producer would choose for a key. Records without one share a partition, and so an order. */
export function partitionOf(key: Uint8Array | null, partitions: number): number {
  return key === null || partitions === 1 ? 0 : (murmur2(key) & 0x7fffffff) % partitions;
}
