import { explain } from '../../errors/error.js';
import { alias, contains, displayName, isNested, type Table } from '../../source/schema.js';
import { failure, ok, problem, warning, type Finding } from '../findings.js';
import type { SinkContext } from '../sink.js';
import { findCoordinator } from './client/coordinator.js';
import type { Topic, TopicSpec } from './client/topics.js';
import { connect, tableTopicSpec, type Destination } from './destination.js';
import { noticeTopicSpecs } from './notices.js';
import { OffsetTopic, offsetTopicLost, offsetTopicSpec } from './offset-topic.js';
import type { KafkaOptions } from './settings.js';
import { topicsLost } from './table-topics.js';
import { TopicRegistry } from './topic-registry.js';

/** Room for the envelope and a little data. */
const SMALLEST_EVENT_BYTES = 500;

/** Runs one group of checks. An expected error is a finding, and lets the other groups run. */
async function attempt(group: () => Finding[] | Promise<Finding[]>): Promise<Finding[]> {
  try {
    return await group();
  } catch (error) {
    return [failure(error)];
  }
}

function checkTypes({ format, settings }: Destination, table: Table): Finding[] {
  format.formatRow(table.columns, alias);
  if (settings.format !== 'debezium-connect') return [];
  const list = (test: (column: Table['columns'][number]) => boolean): string =>
    table.columns.flatMap((column) => (test(column) ? [column.name] : [])).join(', ');
  const floats = list(
    (column) => contains(column, (part) => part.type.startsWith('float')) && !!format.isLost(column, 'x', false),
  );
  const nested = list((column) => isNested(column) && (column.type !== 'list' || column.children.some(isNested)));
  const findings: Finding[] = [];
  if (floats) {
    const message = `A NaN or an infinity in ${displayName(table)} (${floats}) would stop the sink.`;
    findings.push(warning(message, 'If they can occur, set `on_non_finite: null`.'));
  }
  if (nested && settings.nested === 'native') {
    const message = `Debezium's JDBC sink cannot store the nested columns of ${displayName(table)} (${nested}).`;
    findings.push(warning(message, 'For that consumer, set `nested: json`.'));
  }
  return findings;
}

/** It stops at the first failure that is not one table's, such as that of a registry which is down. */
async function checkFormat(
  { format, names, settings }: Destination,
  tables: Table[],
): Promise<{ findings: Finding[]; prepared: Table[] }> {
  const [findings, prepared]: [Finding[], Table[]] = [[], []];
  for (const table of tables) {
    try {
      await format.prepare?.(table, names.topicOf(table));
      prepared.push(table);
    } catch (error) {
      findings.push(failure(error));
      if (explain(error).scope !== 'table') break;
    }
  }
  if (settings.schema_registry && tables.length > 0 && findings.length === 0)
    findings.push(ok("The schema registry would take every table's schemas."));
  return { findings, prepared };
}

function checkTopic({ format, settings }: Destination, table: Table, topic: Topic): Finding[] {
  const findings: Finding[] = [];
  const name = displayName(table);
  if (table.key.length === 0 && topic.config['cleanup.policy']?.includes('compact')) {
    const message = `The topic ${topic.name} is compacted, and ${name} has no key.`;
    findings.push(problem(message, "Give the table a `key`, or change the topic's `cleanup.policy`."));
  }
  if (table.key.length > 0 && settings.partitions && settings.partitions !== topic.leaders.length) {
    const message = `The topic ${topic.name} has ${topic.leaders.length} partitions, not ${settings.partitions}.`;
    findings.push(warning(message, 'It is used as found.'));
  }
  if (topic.leaders.includes(-1)) {
    findings.push(problem(`A partition of ${topic.name} has no leader.`, 'Check the brokers.'));
  }
  if (!topic.config['max.message.bytes'] && !settings.max_message_bytes) {
    const message = `The settings of ${topic.name} may not be read, so its limit is taken to be ${topic.maxBytes} bytes.`;
    findings.push(warning(message, 'Grant DescribeConfigs on it, or set `max_message_bytes`.'));
  }
  const leastBytes = (format.schemaBytes?.(table, topic.name) ?? 0) + SMALLEST_EVENT_BYTES;
  if (leastBytes > topic.maxBytes && settings.compression === 'none') {
    const message = `An event of ${name} needs about ${leastBytes} bytes, and ${topic.name} takes ${topic.maxBytes}.`;
    findings.push(problem(message, "Raise the topic's `max.message.bytes`."));
  }
  return findings;
}

async function checkTopics(destination: Destination, tables: Table[], registry: TopicRegistry): Promise<Finding[]> {
  const { names, topics } = destination;
  const own = [offsetTopicSpec(destination), ...Object.values(noticeTopicSpecs(destination))];
  const specOf = (table: Table): TopicSpec => tableTopicSpec(destination, names.topicOf(table), table.key.length > 0);
  const specs = [...own, ...tables.map(specOf)];
  const found = await topics.find(specs.map((spec) => spec.name));
  const findings = tables.flatMap((table) => {
    const topic = found.get(names.topicOf(table));
    if (topic) return checkTopic(destination, table, topic);
    return registry.of(table)?.written?.topic === names.topicOf(table)
      ? [failure(topicsLost(destination, [table]))]
      : [];
  });
  const limits = [...found.values()].filter((topic) => !own.some((spec) => spec.name === topic.name));
  if (limits.length > 0) {
    const least = limits.reduce((bytes, topic) => Math.min(bytes, topic.maxBytes), Infinity);
    findings.push(ok(`The tables' topics take events of up to ${least} bytes.`));
  }
  const missing = specs.filter((spec) => !found.has(spec.name));
  const creatable = await attempt(async () => {
    await topics.validate(missing);
    return [ok(`Of ${specs.length} topics, ${found.size} exist and ${missing.length} can be created.`)];
  });
  return [...findings, ...creatable];
}

async function checkConnected(destination: Destination, tables: Table[]): Promise<Finding[]> {
  const { cluster, names, context, settings } = destination;
  let registry = new TopicRegistry(destination, []);
  const { findings: ofFormat, prepared } = await checkFormat(destination, tables);
  const findings = [ok(`Connected to Kafka at ${settings.brokers.join(', ')}.`), ...ofFormat];
  const offset = await attempt(async () => {
    const stored = await (await OffsetTopic.find(destination))?.peek();
    if (!stored && context.snapshotInLake !== undefined) throw offsetTopicLost(destination, 'is missing or empty');
    if (!stored) return [ok(`There is no offset in ${names.offsets} yet.`)];
    registry = new TopicRegistry(destination, stored.registry);
    const changes = prepared.flatMap((table) => registry.conflict(table, stored.position.snapshotId) ?? []);
    return [
      ok(`The offset in ${names.offsets} is at snapshot ${stored.position.snapshotId}.`),
      ...changes.map((error) => failure(error)),
    ];
  });
  const transactions = await attempt(async () => {
    await findCoordinator(cluster, names.offsets);
    const limitMs = Number((await destination.topics.brokerConfig('transaction.max.timeout.ms')) ?? Infinity);
    if (settings.transaction_timeout <= limitMs) return [ok(`Transactions are available as ${names.offsets}.`)];
    const message = `The broker lets a transaction last ${limitMs} ms, and the sink asks for ${settings.transaction_timeout}.`;
    return [problem(message, 'Lower `transaction_timeout`.')];
  });
  findings.push(...offset, ...transactions);
  for (const name of names.unmatched(tables)) {
    findings.push(
      warning(`The sink's \`topics\` names ${name}, which is no selected table.`, 'Write it as `schema.table`.'),
    );
  }
  for (const table of tables) findings.push(...(await attempt(() => checkTypes(destination, table))));
  const conflicts = names.conflicts(tables);
  const nameable = tables.filter((table) => !conflicts.some(({ context }) => context.table === displayName(table)));
  return [
    ...findings,
    ...conflicts.map((error) => failure(error)),
    ...(await attempt(() => checkTopics(destination, nameable, registry))),
  ];
}

/** Tries what the sink will need. It writes nothing and fences nobody. */
export function checkKafka(options: KafkaOptions, context: SinkContext, tables: Table[]): Promise<Finding[]> {
  return attempt(async () => {
    const destination = await connect(options, context, 'try');
    try {
      return await checkConnected(destination, tables);
    } finally {
      destination.cluster.close();
    }
  });
}
