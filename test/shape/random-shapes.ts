import { createHmac } from 'node:crypto';
import fc from 'fast-check';
import type { TableRule } from '../../src/shape/rules.js';
import type { TestLake } from '../support/lake.js';

const MASK_KEY = 'a key for tests';
const COLUMNS = ['id', 'land', 'email', 'score', 'weight'] as const;
type Name = (typeof COLUMNS)[number];
type Names = Record<Name | 'table', string>;
type Row = Record<string, unknown>;

/** Each is written once with the rule's names, and once with those that the lake has by then. */
const FILTERS: ((n: Names) => string)[] = [
  (n) => `${n.land} = 'DE'`,
  (n) => `${n.land} <> 'FR' AND ${n.score} % 2 = 0`,
  (n) => `${n.email} IS NULL OR ${n.score} > 3 -- a comment`,
  (n) => `${n.weight}::VARCHAR LIKE '%.0' OR ${n.id} < 9`,
];
const COMPUTED: ((n: Names) => string)[] = [
  (n) => `${n.score} // 3`,
  (n) => `upper(${n.land}) || ${n.weight}`,
  (n) => `list_sum(list_transform([${n.score}, 1], lambda x: x * 2))::INT`,
];

/** A seeded shape, a history of the table that it shapes, and the plain SELECT that the sinks must equal. */
export function randomShape(seed: number, { expires }: { expires: boolean }) {
  const numbers = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 400 });
  const below = (limit: number) => numbers.pop()! % limit;
  const pick = <Item>(items: readonly Item[]) => items[below(items.length)];
  const maybe = <Item>(item: Item) => (below(3) ? item : undefined);
  const first = Object.fromEntries([['table', 'people'], ...COLUMNS.map((name) => [name, name])]) as Names;
  const now = { ...first };

  const [filter, computed, rename] = [maybe(pick(FILTERS)), maybe(pick(COMPUTED)), maybe('main.clients')];
  const allowed = maybe(COLUMNS.filter((name) => name === 'id' || below(3)));
  const shown = allowed ?? [...COLUMNS];
  const masks = shown.flatMap((name) =>
    below(3) ? [] : [[name, name === 'id' ? 'hash' : pick(['hash', 'redact', 'nullify'] as const)] as const],
  );
  const rule: TableRule = {
    match: 'main.people',
    key: maybe(['id']),
    where: filter?.(first),
    columns: allowed,
    mask: Object.fromEntries(masks),
    maskKey: MASK_KEY,
    set: computed && { derived: computed(first) },
    rename,
    renameColumns: Object.fromEntries(shown.map((name) => [name, `my_${name}`])),
  };

  let [nextId, nextName] = [0, 0];
  const some = () => `${now.id} % ${pick([2, 3, 7])} = ${below(2)}`;
  const insert = (count = pick([1, 3, 40])) =>
    `INSERT INTO ${now.table} (${COLUMNS.map((name) => now[name])}) SELECT i, ['DE', 'FR', 'NL', NULL][i % 4 + 1],
       nullif('p' || i % 5, 'p0') || '@example.org', i % 7, i % 3 FROM range(${nextId}, ${(nextId += count)}) r(i)`;
  const steps = [
    insert,
    insert,
    () => `UPDATE ${now.table} SET ${now.land} = '${pick(['DE', 'FR'])}' WHERE ${some()}`,
    () => `UPDATE ${now.table} SET ${now.score} = ${now.score} + 1 WHERE ${some()}`,
    () => `UPDATE ${now.table} SET ${now.email} = ${pick(['NULL', `'new@example.org'`])} WHERE ${some()}`,
    () => `DELETE FROM ${now.table} WHERE ${some()} AND ${now.score} > 2`,
    () => pick([`CALL ducklake_flush_inlined_data('lake')`, `CALL ducklake_merge_adjacent_files('lake')`]),
    () => `ALTER TABLE ${now.table} ALTER ${now.weight} TYPE DOUBLE`,
    () => `ALTER TABLE ${now.table} ALTER ${now.score} TYPE BIGINT`,
    () => `ALTER TABLE ${now.table} ADD extra${++nextName} INT DEFAULT 5`,
    () => `CREATE OR REPLACE TABLE ${now.table} AS FROM ${now.table} WHERE NOT (${some()})`,
    () => `ALTER TABLE ${now.table} RENAME TO ${(now.table = `people${++nextName}`)}`,
    () => {
      // A key is named anew for each table that replaces another, so its column keeps its name.
      const name = pick(COLUMNS.slice(1));
      return `ALTER TABLE ${now.table} RENAME ${now[name]} TO ${(now[name] = `${name}${++nextName}`)}`;
    },
    ...(expires ? [() => `CALL ducklake_expire_snapshots('lake', older_than => now() + INTERVAL 1 DAY)`] : []),
  ];

  /** The rows by table. The masks are worked out here, and not in SQL. */
  async function truth(lake: TestLake): Promise<Record<string, Row[]>> {
    const hashed = (name: Name) => masks.some(([masked, mask]) => masked === name && mask === 'hash');
    const list = shown.map((name) => `${now[name]}${hashed(name) ? '::VARCHAR' : ''} AS my_${name}`);
    if (computed) list.push(`${computed(now)} AS derived`);
    const extras = allowed ? '' : `, COLUMNS(lambda c: c LIKE 'extra%' OR c = '${now.id}')`;
    const rows = await lake.rows(
      `SELECT to_json(t)::VARCHAR AS json FROM (SELECT ${list}${extras} FROM ${now.table} WHERE ${filter?.(now) ?? true}\n) t`,
    );
    const masked = rows.map(({ json }) => {
      const row = JSON.parse(json as string);
      delete row.id;
      for (const [name, mask] of masks) {
        const value = row[`my_${name}`];
        const hash = () => createHmac('sha256', MASK_KEY).update(value).digest('hex');
        row[`my_${name}`] = value === null || mask === 'nullify' ? null : mask === 'redact' ? '***' : hash();
      }
      return row;
    });
    return { [rename ? 'clients' : now.table]: masked };
  }

  return {
    tables: below(2) ? [rule] : [{ match: '*.*' }, rule],
    create: `BEGIN; CREATE TABLE people (id INT, land VARCHAR, email VARCHAR, score INT, weight INT); ${insert(30)}; COMMIT`,
    nextStep: () => pick(steps)(),
    truth,
  };
}
