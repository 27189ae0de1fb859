import type { CodeTable } from '../policy.js';

export const kafkaCodes = {
  KAFKA_AUTHENTICATION: {
    policy: 'stop',
    meaning: 'The broker refused the credentials or the SASL mechanism.',
    remedy: "Check the mechanism, username and password in the sink's `sasl`.",
  },
  KAFKA_TLS: {
    policy: 'stop',
    meaning: "The broker's certificate is not trusted, or the broker refused the client's.",
    remedy: "Check `ca`, `cert`, `key` and `server_name` in the sink's `tls`, and that the port speaks TLS.",
  },
  KAFKA_DENIED: {
    policy: 'stop',
    meaning: 'An ACL for a topic or for the transactional id is missing.',
    remedy: 'Grant the ACLs that docs/kafka.md lists, then run `lakewake resume`.',
  },
  KAFKA_REFUSED: {
    policy: 'stop',
    meaning: "The broker refused a setting or a record, or a topic's settings do not fit.",
    remedy: 'Change what the message names, then run `lakewake resume`.',
  },
  TOPIC_COLLISION: {
    policy: 'stop',
    meaning: 'Two tables would share one topic, or a name is too long for a topic.',
    remedy: "Give the table a topic of its own with the sink's `topics`, or skip it.",
  },
  TOPIC_LOST: {
    policy: 'stop',
    meaning: "A topic that held a table's events no longer exists, or was made anew.",
    remedy: 'Run `lakewake resync` for the table.',
  },
  TOPIC_CHANGED: {
    policy: 'stop',
    meaning: "A table's topic or format is no longer that of its earlier events.",
    remedy: 'Put the setting back, or run `lakewake resync` for the table.',
  },
  OFFSET_TOPIC_LOST: {
    policy: 'stop',
    meaning: 'The offset topic is gone or empty, but the lake records that the sink has delivered.',
    remedy:
      'Check `brokers` and `topic_prefix`. If the topic is really gone, `lakewake forget` makes the next run a first run.',
  },
  EVENT_TOO_LARGE: {
    policy: 'stop',
    meaning: "One event is over its topic's size limit.",
    remedy:
      "Raise the topic's `max.message.bytes`, switch on `compression`, or set `on_oversize: dead_letter`; then run `lakewake resume`.",
  },
} as const satisfies CodeTable;
