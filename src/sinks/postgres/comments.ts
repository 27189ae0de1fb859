import { ident, postgresLiteral } from '../../engine/sql.js';
import type { Definitions } from '../../source/definitions.js';
import { nameKey, type TableName } from '../../source/schema.js';
import { commentChanges } from '../mirror/comments.js';
import { IS_ADOPTED } from './own-tables.js';
import type { Workspace } from './workspace.js';

/** Gives the sink's tables and their columns the lake's comments. That takes no lock for which a reader waits. */
export async function writeComments({ postgres, context }: Workspace, definitions: Definitions): Promise<void> {
  if (definitions.knownComments.size === 0) return;
  const rows = await postgres.rows<
    TableName & { place: string; isAdopted: boolean; present: [string, string | null][] }
  >(
    `SELECT lake_schema AS schema, lake_table AS name, relation::text AS place, ${IS_ADOPTED},
       (SELECT json_agg(one) FROM (
          SELECT json_build_array('', obj_description(relation, 'pg_class')) AS one
          UNION ALL SELECT json_build_array(attname, col_description(relation, attnum)) FROM pg_attribute
          WHERE attrelid = relation AND attname = ANY (r.columns)) s) AS present
     FROM _lakewake.tables r JOIN pg_class c ON c.oid = relation
     WHERE name = $1 AND sink = $2 AND pg_has_role(relowner, 'USAGE')`,
    [context.owner.name, context.owner.sink],
  );
  const byName = new Map(definitions.tables.map((definition) => [nameKey(definition.table), definition]));
  const statements = rows.flatMap(({ place, isAdopted, present, ...table }) => {
    const definition = byName.get(nameKey(table));
    const changes = definition
      ? commentChanges(definition, new Map(present), { ...definitions, yields: isAdopted })
      : [];
    return changes.map(
      ([column, text]) =>
        `COMMENT ON ${column ? `COLUMN ${place}.${ident(column)}` : `TABLE ${place}`} IS ${text === null ? 'NULL' : postgresLiteral(text)}`,
    );
  });
  if (statements.length) await postgres.run(statements.join('; '));
}
