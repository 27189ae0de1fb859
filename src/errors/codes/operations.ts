import type { CodeTable } from '../policy.js';

export const operationsCodes = {
  OFFSETS_DENIED: {
    policy: 'stop',
    meaning: 'lakewake may not keep its copy of the offsets in the catalog database, or beside the catalog file.',
    remedy: 'Allow that, or set `offsets: none` for a read-only lake.',
  },
  OFFSETS_DISABLED: {
    policy: 'usage',
    meaning: "The command works through the lake's copy of the offsets, and `offsets: none` keeps no such copy.",
    remedy: 'Set `offsets: lake`, or stop and start the process instead.',
  },
  LEASE_HELD: {
    policy: 'stop',
    meaning: '`run --once` waited one lease period, and another instance still runs the sink.',
    remedy: 'Leave the sink to that instance, or stop it first. `lakewake status` names it.',
  },
  LISTEN_FAILED: {
    policy: 'stop',
    meaning: 'The address for metrics and probes is in use, or is not one of this host.',
    remedy: 'Change `http.listen`, or stop the program that has the port.',
  },
  SINK_EMPTY: {
    policy: 'stop',
    meaning: '`verify` found no offset in the sink, so nothing was ever delivered to it.',
    remedy: 'Check the target, or run `lakewake run --once` first.',
  },
  COMMAND_PENDING: {
    policy: 'stop',
    meaning: 'A command is recorded, but the instance that runs the sink did not carry it out in time.',
    remedy: 'It stays in force. Watch `lakewake status`.',
  },
} as const satisfies CodeTable;
