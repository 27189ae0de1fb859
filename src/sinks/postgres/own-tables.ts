import { LakewakeError } from '../../errors/error.js';
import { goOnAs, type Owner } from '../../offsets/cursor.js';
import { displayName, type TableName } from '../../source/schema.js';
import { allEnded } from '../../util/batcher.js';
import type { Connection } from './connection.js';
import { placeName, quoted, type Place } from './names.js';
import type { Workspace } from './workspace.js';

export interface Index {
  name: string;
  isPrimary: boolean;
  isUnique: boolean;
  /** In the table's order. */
  columns: string[];
}

/** A trigger, a rule or a foreign key's action: something of a user's that runs when the table's rows change. */
interface Hook {
  /** With its kind, for messages. */
  name: string;
  /** Whether it can make Postgres store other values than it is given. */
  canRewrite: boolean;
}

/** A relation as Postgres has it. */
export interface Found {
  place: Place;
  oid: number;
  /** The type of each column that lakewake made. Columns that a user added are left alone. */
  columns: Map<string, string>;
  /** How many columns it has had, dropped ones included. */
  columnsEver: number;
  indexes: Index[];
  hooks: Hook[];
  /** Whether deleting a row would change another table, through a foreign key. */
  deletesCascade: boolean;
  /** A user made it, and a sink has taken it over. */
  isAdopted: boolean;
  /** Whether it stores values that are not the lake's. */
  hasOwnColumns: boolean;
  /** Undefined if no sink has it. A change log has no lake table. */
  madeFor: (Owner & { table: TableName | undefined }) | undefined;
}

interface FoundRow extends Pick<
  Found,
  'oid' | 'columnsEver' | 'hooks' | 'deletesCascade' | 'isAdopted' | 'hasOwnColumns'
> {
  columns: [string, string][] | null;
  indexes: Index[] | null;
  name: string | null;
  sink: string;
  lake_schema: string | null;
  lake_table: string;
}

const NO_REGISTRY = `(SELECT NULL::oid AS relation, NULL AS name, NULL AS sink, NULL AS lake_schema, NULL AS lake_table,
  NULL::text[] AS columns)`;

/** The registry `r` of an earlier release lacks the column. */
export const IS_ADOPTED = `(to_jsonb(r) ->> 'adopted')::boolean IS TRUE AS "isAdopted"`;

// Foreign keys are triggers too, of which those that only check are harmless. Type 3 is BEFORE, for each row.
const HOOKS = `
  SELECT CASE WHEN proname ~ '^RI_FKey' THEN 'the foreign key ' || conname ELSE 'the trigger ' || tgname END AS name,
    tgtype & 3 = 3 AS "canRewrite"
  FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid LEFT JOIN pg_constraint k ON k.oid = tgconstraint
  WHERE tgrelid = c.oid AND tgenabled <> 'D'
    AND NOT (tgisinternal AND proname ~ '^(RI_FKey_(check|noaction|restrict)_|unique_key_recheck)')
  UNION SELECT 'the rule ' || rulename, true FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled <> 'D'`;

/** Looks a relation up. With `hasStore` false, it does not expect lakewake's own tables to be there. */
export async function describe(postgres: Connection, place: Place, hasStore = true): Promise<Found | undefined> {
  const [row] = await postgres.rows<FoundRow>(
    `SELECT c.oid, c.relnatts AS "columnsEver", r.name, r.sink, r.lake_schema, r.lake_table, ${IS_ADOPTED},
       EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
         AND attname <> ALL (r.columns)) AS "hasOwnColumns",
       (SELECT json_agg(json_build_array(attname, format_type(atttypid, atttypmod)) ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attname = ANY (r.columns)) AS columns,
       (SELECT json_agg(json_build_object(
          'name', (SELECT relname FROM pg_class WHERE oid = indexrelid),
          'isPrimary', indisprimary, 'isUnique', indisunique OR indisexclusion,
          'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = indrelid AND attnum > 0
            AND attnum = ANY (indkey::int2[] || ARRAY(SELECT refobjsubid::int2 FROM pg_depend
              WHERE classid = 'pg_class'::regclass AND objid = indexrelid)) ORDER BY attnum)))
        FROM pg_index WHERE indrelid = c.oid) AS indexes,
       (SELECT coalesce(json_agg(h ORDER BY h.name), '[]') FROM (${HOOKS}) h) AS hooks,
       c.relhastriggers AND EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid AND confdeltype NOT IN ('a', 'r'))
         AS "deletesCascade"
     FROM pg_class c LEFT JOIN ${hasStore ? '_lakewake.tables' : NO_REGISTRY} r ON r.relation = c.oid
     WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1) AND relname = $2`,
    [place.schema, place.table],
  );
  if (!row) return undefined;
  const table = row.lake_schema === null ? undefined : { schema: row.lake_schema, name: row.lake_table };
  return {
    place,
    oid: row.oid,
    columns: new Map(row.columns),
    indexes: row.indexes ?? [],
    columnsEver: row.columnsEver,
    hooks: row.hooks,
    deletesCascade: row.deletesCascade,
    isAdopted: row.isAdopted,
    hasOwnColumns: row.hasOwnColumns,
    madeFor: row.name === null ? undefined : { name: row.name, sink: row.sink, table },
  };
}

/** Why a sink may not write this relation as `table`, or as its change log if that is undefined. */
export function objection(found: Found, owner: Owner, table: TableName | undefined): LakewakeError | undefined {
  const { madeFor } = found;
  const name = placeName(found.place);
  const context = { table: table && displayName(table) };
  if (!madeFor) {
    const remedy = table
      ? "Rename or drop it, map the schema elsewhere with `schemas`, or skip the lake table with a `tables` rule. To replace its rows with the lake's, set `adopt: true`."
      : 'Rename or drop it, or choose another `changelog_table`.';
    const message = `Postgres already has a table ${name}, and lakewake did not create it.`;
    return new LakewakeError('SINK_TABLE_EXISTS', message, { ...context, remedy });
  }
  if (madeFor.name !== owner.name || madeFor.sink !== owner.sink) {
    const message = `${name} belongs to another sink: "${madeFor.sink}" of the pipeline "${madeFor.name}".`;
    return new LakewakeError('SINK_FOREIGN', message, { ...context, remedy: goOnAs(madeFor) });
  }
  if (madeFor.table?.schema === table?.schema && madeFor.table?.name === table?.name) return undefined;
  return sharedPlace(found.place, madeFor.table, table);
}

export function sharedPlace(place: Place, first: TableName | undefined, second: TableName | undefined): LakewakeError {
  const [one, other] = [first, second].map((table) => (table ? displayName(table) : 'the change log'));
  const message = `Both ${one} and ${other} would be ${placeName(place)} in Postgres.`;
  return new LakewakeError('POSTGRES_NAME_REFUSED', message, { table: other });
}

/** The sink's own table at a place, if anything is there. Throws if what is there is not the sink's. */
export async function findOwn(
  { postgres, context }: Workspace,
  place: Place,
  table: TableName | undefined,
): Promise<Found | undefined> {
  const found = await describe(postgres, place);
  const error = found && objection(found, context.owner, table);
  if (error) throw error;
  return found;
}

/** Records that the sink made the table at `place`, and which columns. */
export async function register(
  { postgres, context }: Workspace,
  place: Place,
  table: TableName | undefined,
  columns: string[],
): Promise<void> {
  await postgres.run(
    `INSERT INTO _lakewake.tables (relation, name, sink, lake_schema, lake_table, columns) VALUES ($1, $2, $3, $4, $5, $6)
     ON CONFLICT (relation) DO UPDATE SET name = $2, sink = $3, lake_schema = $4, lake_table = $5, columns = $6`,
    [quoted(place), context.owner.name, context.owner.sink, table?.schema, table?.name, columns],
  );
}

export interface OwnTable extends Pick<Found, 'place' | 'isAdopted'> {
  table?: TableName;
}

/** Every table that the sink made or adopted. It first forgets those that someone has dropped. */
export async function ownTables(workspace: Workspace): Promise<OwnTable[]> {
  const { postgres, context } = workspace;
  const forgetting = postgres.run(
    `DELETE FROM _lakewake.tables WHERE name = $1 AND sink = $2 AND NOT EXISTS (SELECT FROM pg_class WHERE oid = relation)`,
    [context.owner.name, context.owner.sink],
  );
  return (await allEnded([forgetting, listOwnTables(workspace)]))[1];
}

/** The same, for a look that changes nothing. */
export async function listOwnTables({ postgres, context }: Workspace): Promise<OwnTable[]> {
  const rows = await postgres.rows<Place & Pick<FoundRow, 'lake_schema' | 'lake_table' | 'isAdopted'>>(
    `SELECT nspname AS schema, relname AS "table", lake_schema, lake_table, ${IS_ADOPTED}
     FROM _lakewake.tables r JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace
     WHERE name = $1 AND sink = $2`,
    [context.owner.name, context.owner.sink],
  );
  return rows.map(({ schema, table, lake_schema, lake_table, isAdopted }) => ({
    isAdopted,
    place: { schema, table },
    table: lake_schema === null ? undefined : { schema: lake_schema, name: lake_table },
  }));
}
