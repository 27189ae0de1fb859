/** Some services that speak Kafka's protocol stop short of the newer one. */
export const FETCH_VERSIONS = { oldest: 4, withZstd: 10 };

export interface FetchReply {
  errorCode: number;
  stableOffset: number;
  aborted: { producerId: bigint; firstOffset: number }[];
  /** Record batches, the last of which may be cut. Undefined if the broker is throttling. */
  records: Buffer | undefined;
}

/** Reads a reply about one partition, and leaves its records as bytes. */
export function decodeFetch(reply: Buffer, version: number): FetchReply {
  // The newer version adds an error code and a session before the topics, and the log's start to a partition.
  const isNewer = version === FETCH_VERSIONS.withZstd;
  const topicsAt = isNewer ? 10 : 4;
  if (reply.readInt32BE(topicsAt) === 0)
    return { errorCode: isNewer ? reply.readInt16BE(4) : 0, stableOffset: -1, aborted: [], records: undefined };
  const errorAt = topicsAt + 6 + reply.readInt16BE(topicsAt + 4) + 8;
  const abortedAt = errorAt + (isNewer ? 26 : 18);
  const aborted = Array.from({ length: Math.max(0, reply.readInt32BE(abortedAt)) }, (_, index) => ({
    producerId: reply.readBigInt64BE(abortedAt + 4 + index * 16),
    firstOffset: Number(reply.readBigInt64BE(abortedAt + 12 + index * 16)),
  }));
  return {
    errorCode: reply.readInt16BE(errorAt),
    stableOffset: Number(reply.readBigInt64BE(errorAt + 10)),
    aborted,
    records: reply.subarray(abortedAt + 8 + aborted.length * 16),
  };
}
