import { types } from 'pg';
import { expect } from 'vitest';
import { ident, postgresLiteral } from '../../../src/engine/sql.js';
import { jsonRow } from '../../../src/events/json-values.js';
import { arrayElement, postgresType } from '../../../src/sinks/postgres/types.js';
import type { MirrorDriver, StreamDriver } from '../../../src/sinks/sink.js';
import { isNested, type Column } from '../../../src/source/schema.js';
import { parseExactly } from '../../support/exact-json.js';
import type { MirrorTarget, StreamTarget } from '../../support/targets.js';
import { readTruth } from '../../support/truth.js';
import { newDatabase, openClient } from './database.js';
import { driverFor } from './direct.js';

/** Reads a value from an event's JSON, which is another way into Postgres than the mirror's own. */
function fromJson(column: Column, json: string): string {
  const element = arrayElement(column);
  if (element) {
    return `CASE WHEN ${json} <> 'null' THEN ARRAY(SELECT ${fromJson(element, 'e')} FROM jsonb_array_elements(${json}) e) END`;
  }
  if (isNested(column)) return `nullif(${json}, 'null')`;
  const type = postgresType(column);
  return type === 'bytea' ? `decode(${json} #>> '{}', 'base64')` : `CAST(${json} #>> '{}' AS ${type})`;
}

export async function mirrorTarget(): Promise<MirrorTarget> {
  const { url } = await newDatabase();
  const client = await openClient(url);
  const texts = async (sql: string, parameters?: unknown[]) =>
    (await client.query({ text: sql, values: parameters, rowMode: 'array' })).rows.flat().sort();
  return {
    driver: driverFor({ url }) as MirrorDriver,
    async expectEqualTo(lake) {
      const wantedColumns: string[] = [];
      const comparisons: (() => Promise<void>)[] = [];
      for (const [name, { columns }] of await readTruth(lake.connection)) {
        const [schema, table] = name.split('.');
        const place = [schema === 'main' ? 'public' : schema, table];
        wantedColumns.push(...columns.map((column) => `${place.join('.')}.${column.name} ${postgresType(column)}`));
        comparisons.push(async () => {
          const json = jsonRow(columns, (column) => `t.${ident(column.name)}`);
          const rows = await lake.rows(`SELECT ${json} AS json FROM ${ident('lake', schema, table)} t`);
          const cells = columns.map((column) => fromJson(column, `(r -> ${postgresLiteral(column.name)})`));
          expect(
            await texts(`SELECT ROW(${columns.map((column) => ident(column.name))})::text FROM ${ident(...place)}`),
            name,
          ).toEqual(
            await texts(`SELECT ROW(${cells})::text FROM unnest($1::jsonb[]) r`, [rows.map(({ json }) => json)]),
          );
        });
      }
      expect(
        await texts(`SELECT format('%s.%s.%s %s', nspname, relname, attname, format_type(atttypid, atttypmod))
          FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
          WHERE relkind = 'r' AND attnum > 0 AND NOT attisdropped AND nspname !~ '^(pg_|information_schema|_lakewake)'`),
      ).toEqual(wantedColumns.sort());
      for (const compare of comparisons) await compare();
    },
  };
}

export async function changelogTarget(): Promise<StreamTarget> {
  const { url } = await newDatabase();
  const client = await openClient(url);
  client.setTypeParser(types.builtins.JSONB, parseExactly);
  const sql = `SELECT before, after, op, json_build_object('schema', schema_name, 'table', table_name,
      'snapshot_id', snapshot_id, 'author', author, 'commit_message', commit_message) AS source
    FROM _lakewake.changelog ORDER BY id`;
  return {
    driver: driverFor({ url, mode: 'changelog' }) as StreamDriver,
    events: async () => (await client.query(sql)).rows,
  };
}
