import { onSink, scoped } from '../../errors/policy.js';

export const kafkaCodes = {
  ...scoped('sink', {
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
      remedy: `Grant the ACLs that docs/kafka.md lists, then run ${onSink('resume')}.`,
    },
    KAFKA_REFUSED: {
      policy: 'stop',
      meaning: "The broker refused a setting or a record, or a topic's settings do not fit.",
      remedy: `Change what the message names, then run ${onSink('resume')}.`,
    },
    OFFSET_TOPIC_LOST: {
      policy: 'stop',
      meaning: 'The offset topic is gone or empty, but the lake records that the sink has delivered.',
      remedy: `Check \`brokers\` and \`topic_prefix\`. If the topic is really gone, ${onSink('forget')} makes the next run a first run.`,
    },
  }),
  ...scoped('table', {
    TOPIC_COLLISION: {
      policy: 'stop',
      meaning: 'Two tables would share one topic, or a name is too long for a topic.',
      remedy: "Give the table a topic of its own with the sink's `topics`, or skip it.",
    },
    TOPIC_LOST: {
      policy: 'stop',
      meaning: "A topic that held a table's events no longer exists, or was made anew.",
      remedy: `Run ${onSink('resync')} for the table.`,
    },
    TOPIC_CHANGED: {
      policy: 'stop',
      meaning: "A table's topic or format is no longer that of its earlier events.",
      remedy: `Put the setting back, or run ${onSink('resync')} for the table.`,
    },
  }),
};
