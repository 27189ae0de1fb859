/** @import { CommitHeader, CommitSummary } from '../../src/read/commits.js' */
/** @import { CommitView } from '../../src/viewer/api.js' */
/** @import { GridRow } from '../../src/viewer/grid.js' */
/** @import { Hits, ListedTable } from '../../src/viewer/lists.js' */
/** @import { LakeFacts, SinkFacts } from '../../src/viewer/pulse.js' */
/** @import { Found, History } from '../../src/viewer/table-rows.js' */

/** @typedef {{ message: string, remedy?: string, isPassing?: boolean }} Failure */

/**
 * What each route of src/viewer/api.ts answers.
 * @typedef {{
 *   lake: LakeFacts & { warnings: string[] },
 *   sinks: SinkFacts[],
 *   commits: { commits: CommitHeader[], more: boolean },
 *   tables: ListedTable[],
 *   search: Hits,
 *   summaries: CommitSummary[],
 *   commit: CommitView,
 *   changes: { rows: GridRow[], count: number },
 *   find: Found,
 *   history: History,
 * }} Answers
 */

/** Asking again would not help. */
const OF_THE_QUESTION = ['USAGE', 'POINT_UNKNOWN', 'TABLE_UNKNOWN'];

/**
 * Asks the server. A failure has a `message` and a `remedy` for people.
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Record<string, string | number | number[] | undefined>} parameters
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Route]>}
 */
export async function ask(route, parameters = {}, signal) {
  const given = Object.entries(parameters).flatMap(([name, value]) =>
    value === undefined ? [] : [[name, String(value)]],
  );
  const response = await fetch(`api/${route}?${new URLSearchParams(given)}`, { signal }).catch(() => {
    const remedy = 'Check that lakewake ui is still running.';
    throw Object.assign(new Error('lakewake does not answer.'), { remedy, isPassing: true });
  });
  const body = await response.json().catch(() => ({ message: `lakewake answered ${response.status}.` }));
  if (response.ok) return body;
  throw Object.assign(new Error(body.message), {
    remedy: body.remedy,
    isPassing: !OF_THE_QUESTION.includes(body.code),
  });
}

/**
 * The parameters that name a row, from the form that they have in the address.
 * @param {{ cells?: object, digest?: string, rowid?: string } | undefined} row
 */
export const rowParameters = (row) => ({ cells: JSON.stringify(row?.cells), digest: row?.digest, rowid: row?.rowid });
