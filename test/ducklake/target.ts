import { expect } from 'vitest';
import { ducklakeDriver } from '../../src/sinks/ducklake/index.js';
import { TestLake, type CatalogKind } from '../support/lake.js';

/** A lake to deliver to. `read` gives it with a fresh view, and holds a DuckDB catalog only meanwhile. */
export async function lakeTarget(kind: CatalogKind = 'sqlite-wal', settings: object = {}) {
  const target = await TestLake.create(kind);
  if (kind === 'duckdb') target.close();
  const read = async <Result>(work: (lake: TestLake) => Promise<Result>) => {
    if (kind !== 'duckdb') return work(target);
    await target.reopen();
    return work(target).finally(() => target.close());
  };
  return {
    target,
    read,
    driver: ducklakeDriver({ type: 'ducklake', catalog: target.catalog, baseFolder: '/', ...settings }),
    expectEqualTo: async (lake: TestLake) => expect(await read(() => target.dump())).toEqual(await lake.dump()),
  };
}
