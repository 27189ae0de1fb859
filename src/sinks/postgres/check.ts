import { ident } from '../../engine/sql.js';
import { hasCode } from '../../errors/error.js';
import { contains, displayName, type Column, type Table } from '../../source/schema.js';
import { failure, ok, problem, warning, type Finding } from '../findings.js';
import type { SinkContext } from '../sink.js';
import { assertFits } from './adoption.js';
import type { Connection } from './connection.js';
import { explainPostgres } from './explain-postgres.js';
import { assertNamesFit, changelogPlace, mirrorPlace, OWN_SCHEMA, placeName, quoted, shortName } from './names.js';
import type { Place } from './names.js';
import { describe, objection, sharedPlace, type Found } from './own-tables.js';
import { hasStore, readPosition } from './store-tables.js';
import { arrayElement } from './types.js';
import { openWorkspace, type Target, type Workspace } from './workspace.js';

const MOST_KEY_COLUMNS = 32;

interface Server {
  role: string;
  database: string;
  version: string;
  encoding: string;
  isReadOnly: boolean;
  canCreate: boolean;
  canTemp: boolean;
}

const failed = (error: unknown): Finding => failure(explainPostgres(error), { withCode: false });

async function checkGrants(postgres: Connection, server: Server, schemas: string[]): Promise<Finding[]> {
  const [role, database] = [ident(server.role), ident(server.database)];
  const lacks = (what: string, remedy: string): Finding => problem(`The role ${server.role} may not ${what}.`, remedy);
  const findings: Finding[] = [];
  if (!server.canTemp) findings.push(lacks('make temporary tables', `GRANT TEMP ON DATABASE ${database} TO ${role};`));
  const rows = await postgres.rows<{ schema: string; granted: boolean | null }>(
    `SELECT schema, has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE') AS granted
     FROM unnest($1::text[]) WITH ORDINALITY s(schema, place) LEFT JOIN pg_namespace ON nspname = schema ORDER BY place`,
    [schemas],
  );
  for (const { schema, granted } of rows) {
    if (granted === false) {
      const grant = `GRANT USAGE, CREATE ON SCHEMA ${ident(schema)} TO ${role};`;
      findings.push(lacks(`create tables in the schema ${schema}`, grant));
    } else if (granted === null && !server.canCreate) {
      findings.push(lacks(`create the schema ${schema}`, `CREATE SCHEMA ${ident(schema)} AUTHORIZATION ${role};`));
    }
  }
  return findings.length ? findings : [ok(`The role ${server.role} has the grants it needs.`)];
}

async function checkAdoption(workspace: Workspace, found: Found, table: Table): Promise<Finding> {
  try {
    await assertFits(workspace, found, table);
  } catch (error) {
    if (!hasCode(error, 'SINK_TABLE_EXISTS')) throw error;
    return failed(error);
  }
  const fate = 'Its rows become those of the lake, and any that the lake lacks are deleted.';
  return warning(`${placeName(found.place)} fits ${displayName(table)}, and will be adopted. ${fate}`);
}

async function checkPlace(
  workspace: Workspace,
  place: Place,
  table: Table | undefined,
  isKnown: boolean,
): Promise<Finding[]> {
  const { postgres, settings, context } = workspace;
  const found = await describe(postgres, place, isKnown);
  if (!found) return [];
  const isForced = await postgres.run('SELECT WHERE row_security_active($1::oid)', [found.oid]);
  const isToAdopt = table && settings.adopt && !found.madeFor;
  if (isToAdopt && !isForced) return [await checkAdoption(workspace, found, table)];
  const error = !isToAdopt && objection(found, context.owner, table);
  if (error) return [failed(error)];
  if (!(await postgres.run(`SELECT FROM pg_class WHERE oid = $1 AND pg_has_role(relowner, 'USAGE')`, [found.oid]))) {
    const remedy = `Make the sink's role its owner: ALTER TABLE ${quoted(place)} OWNER TO …`;
    return [problem(`${placeName(place)} is owned by another role.`, remedy)];
  }
  // A rehearsal finds this only while the table has changes to deliver.
  if (!isForced) return [];
  const remedy = `ALTER TABLE ${quoted(place)} NO FORCE ROW LEVEL SECURITY; or give the sink's role BYPASSRLS.`;
  return [problem(`${placeName(place)} forces row-level security on the sink's role.`, remedy)];
}

function checkColumns(table: Table): Finding[] {
  const name = displayName(table);
  const hasNanoseconds = (column: Column): boolean => /_ns$/.test((arrayElement(column) ?? column).type);
  const warnings = [
    ...[table.name, ...table.columns.map((column) => column.name)]
      .filter((long) => shortName(long) !== long)
      .map((long) => `In ${name}, the name ${long} is too long for Postgres, and becomes ${shortName(long)}.`),
    ...table.columns
      .filter(hasNanoseconds)
      .map((column) => `The column ${column.name} of ${name} has nanoseconds, of which Postgres keeps microseconds.`),
    ...table.key
      .filter((column) => contains(column, (part) => /^(?:float|interval|json|variant)/.test(part.type)))
      .map((column) => `Postgres takes some different values of the key column ${column.name} of ${name} as equal.`),
  ];
  const findings = warnings.map((message) => warning(message));
  if (table.key.length <= MOST_KEY_COLUMNS) return findings;
  const message = `The key of ${name} has more than the ${MOST_KEY_COLUMNS} columns that Postgres allows.`;
  return [...findings, problem(message, 'Choose a shorter `key`, or none.')];
}

async function checkTables(workspace: Workspace, tables: Table[], isKnown: boolean): Promise<Finding[]> {
  const findings: Finding[] = [];
  const places = new Map<string, Table>();
  for (const table of tables) {
    const place = mirrorPlace(table, workspace.settings);
    try {
      assertNamesFit(table, workspace.settings);
      if (places.has(quoted(place))) throw sharedPlace(place, places.get(quoted(place)), table);
      places.set(quoted(place), table);
    } catch (error) {
      findings.push(failed(error));
      continue;
    }
    findings.push(...checkColumns(table), ...(await checkPlace(workspace, place, table, isKnown)));
  }
  if (findings.some(({ level }) => level === 'error')) return findings;
  return [...findings, ok('Postgres can hold every selected table, and no table is in the way.')];
}

async function* findingsOf(workspace: Workspace, tables: Table[]): AsyncGenerator<Finding> {
  const { postgres, settings, context } = workspace;
  await postgres.begin();
  const [server] = await postgres.rows<Server>(
    `SELECT current_user AS role, current_database() AS database, current_setting('server_encoding') AS encoding,
       split_part(current_setting('server_version'), ' ', 1) AS version,
       current_setting('transaction_read_only')::boolean AS "isReadOnly",
       has_database_privilege(current_database(), 'CREATE') AS "canCreate",
       has_database_privilege(current_database(), 'TEMP') AS "canTemp"`,
  );
  if (!server) return;
  yield ok(`Connected to the database ${server.database}, on Postgres ${server.version}.`);
  if (server.isReadOnly) {
    yield problem('The database is read-only.', 'Point `url` at the primary.');
  }
  if (server.encoding !== 'UTF8') {
    yield warning(`The database's encoding is ${server.encoding}. Text it lacks stops the sink.`);
  }
  const isMirror = settings.mode === 'mirror';
  const places = isMirror ? tables.map((table) => mirrorPlace(table, settings)) : [changelogPlace(settings)];
  yield* await checkGrants(postgres, server, [...new Set([OWN_SCHEMA, ...places.map(({ schema }) => schema)])]);
  const isKnown = await hasStore(postgres);
  if (isKnown) await readPosition(postgres, context.owner, settings);
  yield* await (isMirror
    ? checkTables(workspace, tables, isKnown)
    : checkPlace(workspace, changelogPlace(settings), undefined, isKnown));
}

/** Tries what the sink will need: the connection, grants, names and types, and that no table is in the way. */
export async function check(target: Target, context: SinkContext, tables: Table[]): Promise<Finding[]> {
  const workspace = await openWorkspace(target, context);
  const findings: Finding[] = [];
  try {
    for await (const finding of findingsOf(workspace, tables)) findings.push(finding);
  } catch (error) {
    findings.push(failed(error));
  } finally {
    await workspace.close();
  }
  return findings;
}
