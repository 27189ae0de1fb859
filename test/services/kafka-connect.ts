import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { classPath, java, LIGHT_JVM, properties } from './maven.js';
import { freePort } from './ports.js';
import { startServer } from './server-process.js';
import { runFolder } from './shared.js';

export interface ConnectOptions {
  /** Which `java/<jars>.pom.xml` holds the connector. */
  jars: 'jdbc-sink' | 'debezium-source';
  brokers: string;
  connector: Record<string, string | number | boolean>;
  worker?: Record<string, string | number | boolean>;
  /** A full JVM with a larger heap, for benchmarks. */
  isFast?: boolean;
}

/** Starts a standalone Kafka Connect worker, and waits until its one connector runs. */
export async function startConnect({ jars, brokers, connector, worker, isFast }: ConnectOptions) {
  const folder = mkdtempSync(join(runFolder(), 'connect-'));
  const url = `http://127.0.0.1:${await freePort()}`;
  const [workerFile, connectorFile, logFile] = ['worker', 'connector', 'log'].map((name) => join(folder, name));
  const defaults = {
    'bootstrap.servers': brokers,
    listeners: url,
    'key.converter': 'org.apache.kafka.connect.json.JsonConverter',
    'value.converter': 'org.apache.kafka.connect.json.JsonConverter',
    'offset.storage.file.filename': join(folder, 'offsets'),
    'plugin.discovery': 'service_load',
  };
  writeFileSync(workerFile, properties({ ...defaults, ...worker }));
  writeFileSync(connectorFile, properties(connector));

  /** Whether the connector's task runs. Throws if it has failed. */
  const isRunning = async () => {
    const status = await fetch(`${url}/connectors/${connector.name}/status`)
      .then((response) => response.json() as Promise<{ tasks?: { state: string; trace?: string }[] }>)
      .catch(() => undefined);
    const [task] = status?.tasks ?? [];
    if (task?.state === 'FAILED') throw new Error(`${task.trace}\n${readFileSync(logFile, 'utf8').slice(-2000)}`);
    return task?.state === 'RUNNING';
  };
  const jvm = [...(isFast ? ['-Xmx1g'] : ['-Xmx384m', ...LIGHT_JVM]), '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'];
  const main = ['org.apache.kafka.connect.cli.ConnectStandalone', workerFile, connectorFile];
  const args = [...jvm, '-cp', await classPath(jars), ...main];
  const stop = await startServer({ program: await java(), args, logFile, isReady: isRunning });
  return { isRunning, stop: () => stop('SIGKILL') };
}
