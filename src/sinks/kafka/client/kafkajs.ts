// The only file that knows kafkajs. It uses the library's connection, SASL and request codecs, which are internals, so
// the version is pinned. kafkajs's producer and consumer are not used: the first can lose or double records when it
// retries, and the second can let aborted records through.
import { createRequire } from 'node:module';
import { connect as connectTcp, isIP, type Socket } from 'node:net';
import { connect as connectTls, type ConnectionOptions } from 'node:tls';
import { decodeFetch, FETCH_VERSIONS, type FetchReply } from './fetch-reply.js';
import { bearerLogin, type BearerSasl } from './oauth-bearer.js';

export interface Address {
  host: string;
  port: number;
}

export type Sasl = { mechanism: string; username: string; password: string } | BearerSasl;

export interface Security {
  tls?: ConnectionOptions;
  sasl?: Sasl;
}

type Coded = { errorCode: number };
export type ProducerId = { transactionalId: string; producerId: string; producerEpoch: number };

/** Each request's arguments and its reply. Error codes come back as they are. */
interface Requests {
  Metadata: [
    // An empty list asks for every topic.
    { topics: string[]; allowAutoTopicCreation: false },
    {
      brokers: (Address & { nodeId: number })[];
      controllerId: number;
      topicMetadata: {
        topic: string;
        topicErrorCode: number;
        partitionMetadata: { partitionId: number; leader: number }[];
      }[];
    },
  ];
  CreateTopics: [
    {
      topics: {
        topic: string;
        numPartitions?: number;
        replicationFactor?: number;
        configEntries: { name: string; value: string }[];
      }[];
      validateOnly: boolean;
      timeout: number;
    },
    { topicErrors: (Coded & { topic: string; errorMessage: string | null })[] },
  ];
  DescribeConfigs: [
    { resources: { type: number; name: string; configNames: string[] }[] },
    { resources: (Coded & { resourceName: string; configEntries: { configName: string; configValue: string }[] })[] },
  ];
  ListOffsets: [
    { isolationLevel: 0 | 1; topics: { topic: string; partitions: { partition: number; timestamp: number }[] }[] },
    { responses: { topic: string; partitions: (Coded & { partition: number; offset: string })[] }[] },
  ];
  GroupCoordinator: [{ groupId: string; coordinatorType: 1 }, Coded & { coordinator: Address }];
  InitProducerId: [
    { transactionalId: string; transactionTimeout: number },
    Coded & { producerId: string; producerEpoch: number },
  ];
  AddPartitionsToTxn: [
    ProducerId & { topics: { topic: string; partitions: number[] }[] },
    { errors: { topic: string; partitionErrors: Coded[] }[] },
  ];
  EndTxn: [ProducerId & { transactionResult: boolean }, Coded];
}

export interface TopicBatches {
  topic: string;
  /** At most one record batch for each partition, in pieces. */
  partitions: { partition: number; batch: Uint8Array[] }[];
}

export interface ProduceReply {
  /** For how long the broker will now leave this connection unread, because of a quota. */
  clientSideThrottleTime: number;
  topics: { topicName: string; partitions: (Coded & { partition: number; baseOffset: string })[] }[];
}

interface Codec {
  request: { apiKey: number; apiVersion: number };
  response: { decode(payload: Buffer): unknown; parse(decoded: unknown): unknown };
}

interface Definition {
  protocol(options: { version: number }): (args?: object) => Codec;
}

interface Connection {
  socket?: Socket;
  sessionLifetime: { toNumber(): number };
  requestQueue: {
    pending: unknown[];
    push(request: object): void;
    throttledUntil: number;
    maybeThrottle(ms: number): void;
    scheduleCheckPendingRequests(): void;
  };
  connect(): Promise<void>;
  authenticate(): Promise<void>;
  isConnected(): boolean;
  failIfNotConnected(): void;
  send(codec: Codec): Promise<unknown>;
  nextCorrelationId(): number;
  rejectRequests(error: Error): void;
  setVersions(versions: object): void;
  setSupportAuthenticationProtocol(isSupported: boolean): void;
}

interface Protocol {
  requests: Record<keyof Requests | 'ApiVersions' | 'Produce' | 'Fetch', Definition>;
  lookup(versions: object): (apiKey: number | undefined, definition: Definition) => (args: object) => Codec;
}

const CLIENT_ID = 'lakewake';
const CONNECT_TIMEOUT_MS = 15_000;
/** How long the broker may wait for its replicas. */
export const BROKER_TIMEOUT_MS = 30_000;
const REPLY_TIMEOUT_MS = BROKER_TIMEOUT_MS + 10_000;
const KEEP_ALIVE_MS = 30_000;
const FETCH_BYTES = 4 << 20;
/** Some brokers give up a read of tiered storage when this is over. */
const FETCH_WAIT_MS = 2000;
/** The oldest version that has zstd, and lets a quota slow the client down. */
const PRODUCE = { apiName: 'Produce', apiKey: 0, apiVersion: 7 };

function internal<Module>(path: string): Module {
  return createRequire(import.meta.url)(`kafkajs/src/${path}`) as Module;
}

/** The name and meaning of a protocol error code. */
export function describeCode(code: number): string {
  const { errorCodes } = internal<{ errorCodes: { code: number; type: string; message: string }[] }>('protocol/error');
  const known = errorCodes.find((entry) => entry.code === code);
  return known ? `${known.type} (${known.message})` : `error ${code}`;
}

function int(bytes: 2 | 4, value: number): Buffer {
  const buffer = Buffer.allocUnsafe(bytes);
  buffer.writeIntBE(value, 0, bytes);
  return buffer;
}

const text = (value: string): Buffer[] => [int(2, Buffer.byteLength(value)), Buffer.from(value)];
const lengthOf = (pieces: Uint8Array[]): number => pieces.reduce((sum, piece) => sum + piece.length, 0);

function openSocket({ host, port }: Address, tls: Security['tls'], onConnect: () => void): Socket {
  const socket = tls
    ? connectTls({ host, port, ...(!isIP(host) && { servername: host }), ...tls }, onConnect)
    : connectTcp({ host, port }, onConnect);
  return socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
}

/** One connection to one broker. It retries nothing, and has no timer while it is idle. */
export class BrokerConnection {
  readonly #connection: Connection;
  readonly #protocol = internal<Protocol>('protocol/requests');
  readonly #apiKeys = internal<Record<string, number>>('protocol/requests/apiKeys');
  readonly #codecs = new Map<keyof Requests, (args: object) => Codec>();
  readonly #produceCodec = this.#protocol.requests.Produce.protocol({ version: PRODUCE.apiVersion })({ topicData: [] });
  #versions: Record<number, { maxVersion: number }> = {};
  #answeredAtMs = 0;

  constructor(address: Address, { tls, sasl }: Security) {
    const ignore = (): void => undefined;
    const logger = { debug: ignore, info: ignore, warn: ignore, error: ignore, namespace: (): object => logger };
    this.#connection = new (internal<new (options: object) => Connection>('network/connection'))({
      ...address,
      logger,
      sasl: sasl && { ...sasl, ...('token' in sasl && { authenticationProvider: bearerLogin(sasl) }) },
      clientId: CLIENT_ID,
      connectionTimeout: CONNECT_TIMEOUT_MS,
      requestTimeout: REPLY_TIMEOUT_MS,
      enforceRequestTimeout: false,
      socketFactory: ({ onConnect }: { onConnect: () => void }) => openSocket(address, tls, onConnect),
    });
    // With kafkajs's fixed margin, a short SASL session would be renewed before every request, which brokers refuse.
    Object.defineProperty(this.#connection, 'reauthenticationThreshold', {
      get: () => Math.floor(this.#connection.sessionLifetime.toNumber() / 2),
    });
    // Left alone, the queue re-arms a timer every millisecond for as long as the connection lives.
    const queue = this.#connection.requestQueue;
    const schedule = queue.scheduleCheckPendingRequests.bind(queue);
    queue.scheduleCheckPendingRequests = () => {
      if (queue.pending.length > 0) schedule();
    };
  }

  get isOpen(): boolean {
    return this.#connection.isConnected();
  }

  open(): Promise<void> {
    return this.#within(CONNECT_TIMEOUT_MS, async () => {
      await this.#connection.connect();
      const reply = await this.#connection.send(this.#protocol.requests.ApiVersions.protocol({ version: 2 })());
      const { apiVersions } = reply as { apiVersions: { apiKey: number; maxVersion: number }[] };
      this.#versions = Object.fromEntries(apiVersions.map((range) => [range.apiKey, range]));
      this.#connection.setVersions(this.#versions);
      this.#connection.setSupportAuthenticationProtocol(true);
      await this.#connection.authenticate();
    });
  }

  request<Name extends keyof Requests>(name: Name, args: Requests[Name][0]): Promise<Requests[Name][1]> {
    const codecOf =
      this.#codecs.get(name) ??
      this.#protocol.lookup(this.#versions)(this.#apiKeys[name], this.#protocol.requests[name]);
    this.#codecs.set(name, codecOf);
    const { request, response } = codecOf(args);
    return this.#send(request, (payload) => response.decode(payload));
  }

  fetch(at: { topic: string; partition: number; offset: number; isolationLevel: 0 | 1 }): Promise<FetchReply> {
    const partitions = [{ partition: at.partition, fetchOffset: at.offset, maxBytes: FETCH_BYTES }];
    const hasZstd = (this.#versions[this.#apiKeys.Fetch ?? -1]?.maxVersion ?? 0) >= FETCH_VERSIONS.withZstd;
    const version = hasZstd ? FETCH_VERSIONS.withZstd : FETCH_VERSIONS.oldest;
    const { request } = this.#protocol.requests.Fetch.protocol({ version })({
      isolationLevel: at.isolationLevel,
      maxWaitTime: FETCH_WAIT_MS,
      minBytes: 1,
      maxBytes: FETCH_BYTES,
      topics: [{ topic: at.topic, partitions }],
    });
    return this.#send(request, (reply) => decodeFetch(reply, version));
  }

  /** Writes ready record batches to the socket, which kafkajs's encoder would copy four times. Calls keep their order. */
  produce(transactionalId: string, topics: TopicBatches[]): Promise<ProduceReply> {
    const connection = this.#connection;
    const body: Uint8Array[] = [...text(transactionalId), int(2, -1), int(4, BROKER_TIMEOUT_MS), int(4, topics.length)];
    for (const { topic, partitions } of topics) {
      body.push(...text(topic), int(4, partitions.length));
      for (const { partition, batch } of partitions) body.push(int(4, partition), int(4, lengthOf(batch)), ...batch);
    }
    return this.#within(REPLY_TIMEOUT_MS, async () => {
      // A broker can limit how long a SASL session lasts.
      await connection.authenticate();
      connection.failIfNotConnected();
      const correlationId = connection.nextCorrelationId();
      const header = [int(2, PRODUCE.apiKey), int(2, PRODUCE.apiVersion), int(4, correlationId), ...text(CLIENT_ID)];
      const sendRequest = (): void => {
        connection.socket?.cork();
        for (const piece of [int(4, lengthOf(header) + lengthOf(body)), ...header, ...body]) {
          connection.socket?.write(piece);
        }
        connection.socket?.uncork();
      };
      const { payload } = await new Promise<{ payload: Buffer }>((resolve, reject) => {
        const entry = { ...PRODUCE, correlationId, resolve, reject };
        connection.requestQueue.push({ entry, expectResponse: true, sendRequest });
      });
      const reply = (await this.#produceCodec.response.decode(payload)) as ProduceReply;
      connection.requestQueue.maybeThrottle(reply.clientSideThrottleTime);
      return reply;
    });
  }

  /** Fails every request in flight. */
  close(reason: Error = new Error('the connection was closed')): void {
    this.#connection.rejectRequests(reason);
    this.#connection.socket?.destroy(reason);
  }

  #send<Reply>(request: Codec['request'], decode: (payload: Buffer) => unknown): Promise<Reply> {
    const response = { decode, parse: (decoded: unknown) => decoded };
    return this.#within(REPLY_TIMEOUT_MS, () => this.#connection.send({ request, response }) as Promise<Reply>);
  }

  /** Requests wait behind each other and behind a quota, so only the broker's own silence counts against the limit. */
  async #within<Result>(limitMs: number, work: () => Promise<Result>): Promise<Result> {
    const expire = (): void => {
      const leftMs = Math.max(this.#answeredAtMs, this.#connection.requestQueue.throttledUntil) + limitMs - Date.now();
      if (leftMs > 0) timer = setTimeout(expire, leftMs);
      else this.close(new Error(`no reply within ${limitMs / 1000} s`));
    };
    let timer = setTimeout(expire, limitMs);
    try {
      return await work();
    } finally {
      this.#answeredAtMs = Date.now();
      clearTimeout(timer);
    }
  }
}
