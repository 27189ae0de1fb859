/** @import { SinkStatus } from '../../src/control/status.js' */
/** @import { CommitHeader, CommitSummary } from '../../src/read/commits.js' */
/** @import { GridColumn, GridRow } from '../../src/viewer/grid.js' */
/** @import { OpenCommit } from '../../src/viewer/open-commit.js' */

/**
 * @typedef {Pick<SinkStatus, 'sink' | 'state' | 'snapshot_id' | 'lag_snapshots' | 'lag_seconds'>
 *   & { type: string, error: string | null }} Sink
 * @typedef {{ commit: CommitHeader, columns: GridColumn[], row: GridRow }} Change
 * @typedef {{ message: string, remedy?: string }} Failure
 */

/**
 * What each route of src/viewer/api.ts answers.
 * @typedef {{
 *   lake: { name: string, catalog: string, head: CommitHeader, oldest: CommitHeader, has_sinks: boolean },
 *   sinks: Sink[],
 *   commits: { commits: CommitHeader[], more: boolean },
 *   summaries: CommitSummary[],
 *   commit: OpenCommit['view'],
 *   rows: GridRow[],
 *   history: { changes: Change[], more: boolean },
 * }} Answers
 */

/**
 * Asks the server. A failure has a `message` and a `remedy` for people.
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Record<string, string | number | number[] | undefined>} parameters
 * @returns {Promise<Answers[Route]>}
 */
export async function ask(route, parameters = {}) {
  const given = Object.entries(parameters).flatMap(([name, value]) =>
    value === undefined ? [] : [[name, String(value)]],
  );
  const response = await fetch(`api/${route}?${new URLSearchParams(given)}`).catch(() => {
    throw Object.assign(new Error('lakewake does not answer.'), { remedy: 'Check that lakewake ui is still running.' });
  });
  const body = await response.json().catch(() => ({ message: `lakewake answered ${response.status}.` }));
  if (!response.ok) throw Object.assign(new Error(body.message), { remedy: body.remedy });
  return body;
}
