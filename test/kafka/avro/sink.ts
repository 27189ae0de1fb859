import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { sharedKafka } from '../../services/kafka.js';
import { readBytes, type KafkaRecord } from '../../services/kcat.js';
import { sharedRegistry } from '../../services/schema-registry.js';
import { writersPython } from '../../writers/writer.js';
import { TestSink } from '../support.js';

async function startDeserializer() {
  const python = await writersPython(join(import.meta.dirname, 'requirements.txt'));
  const script = join(import.meta.dirname, 'deserialize.py');
  // It ends with its input, and so with this process.
  const child = spawn(python, ['-B', script, await sharedRegistry()], { stdio: ['pipe', 'pipe', 'inherit'] });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return async (request: unknown): Promise<(string | null)[][]> => {
    child.stdin.write(`${JSON.stringify(request)}\n`);
    const { value, done } = await lines.next();
    if (!done) return JSON.parse(value);
    deserializer = undefined;
    throw new Error("Confluent's deserializer failed.");
  };
}

let deserializer: ReturnType<typeof startDeserializer> | undefined;

/** A sink with `format: avro`, whose records are read back as JSON by Confluent's Python client. */
export class AvroSink extends TestSink {
  static override async create(settings?: object) {
    const [brokers, url] = await Promise.all([sharedKafka(), sharedRegistry()]);
    return new AvroSink(brokers, { format: 'avro', schema_registry: { url }, ...settings });
  }

  override async readTopic(topic: string): Promise<KafkaRecord[]> {
    const records = await readBytes(this.brokers, topic);
    const encoded = records.map(({ key, value }) => [key, value].map((bytes) => bytes?.toString('base64')));
    const decoded = await (await (deserializer ??= startDeserializer()))([topic, encoded]);
    return records.map((record, index) => ({ ...record, key: decoded[index][0], value: decoded[index][1] }));
  }
}
