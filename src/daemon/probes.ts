import { errorCodes, type ErrorCode } from '../errors/error.js';
import { remedyFor } from '../errors/policy.js';
import type { SinkRecord } from '../offsets/record.js';
import type { LoopState } from './loop-status.js';
import type { Metrics } from './metrics.js';
import type { Monitor } from './monitor.js';
import type { Answer, Routes } from './probe-server.js';
import type { SinkLoop } from './sink-loop.js';

const STUCK_AFTER_MS = 15 * 60_000;
/** A standby is ready, or a rolling update would wait for ever for the new instance. */
const READY: LoopState[] = ['running', 'standby', 'paused', 'forgotten'];

function verdict(problems: string[]): Answer {
  return { status: problems.length ? 503 : 200, body: `${problems.join('\n') || 'ok'}\n` };
}

/** A message may name a row's key, and this port is open to anyone. So it gets the code's standard wording. */
function published(error: SinkRecord['error'] | null): SinkRecord['error'] | null {
  if (!error) return null;
  const { code, since, table, column, snapshot } = error;
  const { meaning, remedy } = errorCodes[Object.hasOwn(errorCodes, code) ? (code as ErrorCode) : 'UNEXPECTED'];
  return { code, message: meaning, remedy: remedyFor(remedy), since, table, column, snapshot };
}

export function probeRoutes(
  loops: SinkLoop[],
  monitor: Monitor,
  metrics: Metrics,
  stuckAfterMs = STUCK_AFTER_MS,
): Routes {
  return {
    '/metrics': async () => ({
      status: 200,
      type: metrics.contentType,
      body: await metrics.render(await monitor.read()),
    }),
    '/healthz': () =>
      verdict(loops.filter(({ liveness }) => liveness.silentForMs > stuckAfterMs).map(({ name }) => `${name}: stuck`)),
    '/readyz': () =>
      verdict(
        loops
          .filter(({ status }) => !READY.includes(status.state))
          .map(({ name, status: { state, error } }) => `${name}: ${state}${error ? ` (${error.code})` : ''}`),
      ),
    '/status': async () => {
      const { status, catalogError } = await monitor.read();
      const here = loops.map(({ name, status: { state, error } }) => ({
        sink: name,
        state,
        last_error: published(error),
      }));
      const sinks = status?.sinks.map((sink) => ({ ...sink, last_error: published(sink.last_error) }));
      const body = {
        ...status,
        sinks,
        commands: undefined,
        catalog_error: published(catalogError),
        this_instance: here,
      };
      return { status: 200, type: 'application/json', body: `${JSON.stringify(body, undefined, 2)}\n` };
    },
  };
}
