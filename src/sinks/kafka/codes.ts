import { onSink, scoped, stop } from '../../errors/codes.js';

export const kafkaCodes = {
  ...scoped('sink', {
    KAFKA_AUTHENTICATION: stop(
      'The broker refused the credentials or the SASL mechanism.',
      "Check the mechanism, username and password in the sink's `sasl`.",
    ),
    REGISTRY_DENIED: stop(
      'The schema registry refused the credentials or a right, or the address is not that of a registry.',
      `Check the sink's \`schema_registry\`, then run ${onSink('resume')}.`,
    ),
    KAFKA_TLS: stop(
      "The broker's certificate is not trusted, or the broker refused the client's.",
      "Check `ca`, `cert`, `key` and `server_name` in the sink's `tls`, and that the port speaks TLS.",
    ),
    KAFKA_DENIED: stop(
      'An ACL for a topic or for the transactional id is missing.',
      `Grant the ACLs that docs/kafka.md lists, then run ${onSink('resume')}.`,
    ),
    KAFKA_REFUSED: stop(
      "The broker refused a setting or a record, or a topic's settings do not fit.",
      `Change what the message names, then run ${onSink('resume')}.`,
    ),
    OFFSET_TOPIC_LOST: stop(
      'The offset topic is gone or empty, but the lake records that the sink has delivered.',
      `Check \`brokers\` and \`topic_prefix\`. If the topic is really gone, ${onSink('forget')} makes the next run a first run.`,
    ),
  }),
  ...scoped('table', {
    TOPIC_COLLISION: stop(
      'Two tables would share one topic, or a name is too long for a topic.',
      "Give the table a topic of its own with the sink's `topics`, or skip it.",
    ),
    SCHEMA_REFUSED: stop(
      "A table's new Avro schema does not fit the compatibility that its subject demands.",
      `Set the subject's compatibility to NONE and run ${onSink('resume')}. Or give the table a new topic with \`topics\`, and run ${onSink('resync')}.`,
    ),
    TOPIC_LOST: stop(
      "A topic that held a table's events no longer exists, or was made anew.",
      `Run ${onSink('resync')} for the table.`,
    ),
    TOPIC_CHANGED: stop(
      "A table's topic or format is no longer that of its earlier events.",
      `Put the setting back, or run ${onSink('resync')} for the table.`,
    ),
  }),
};
