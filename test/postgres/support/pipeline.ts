import type { TableRule } from '../../../src/shape/rules.js';
import { follow, syncOnce, type FollowOptions } from '../../support/follow.js';
import { TestLake } from '../../support/lake.js';
import { newDatabase } from './database.js';
import { driverFor } from './direct.js';

export const BY_ID: TableRule[] = [{ match: '*.*', key: ['id'] }];

/** A lake that has run these statements, an empty database, and ways to deliver from one to the other. */
export async function lakeAndDatabase(...statements: string[]) {
  const [lake, database] = await Promise.all([TestLake.create(), newDatabase()]);
  await lake.run(...statements);
  const driver = (settings: object) => driverFor({ url: database.url, ...settings });
  return {
    lake,
    database,
    /** Opens the sink, with `id` as the key unless `tables` says otherwise. */
    open: (settings = {}, options: FollowOptions = {}) => follow(lake, driver(settings), { tables: BY_ID, ...options }),
    syncOnce: (settings = {}, options: FollowOptions = {}) =>
      syncOnce(lake, driver(settings), { tables: BY_ID, ...options }),
  };
}

export function warnings(logs: { level: string; message: string }[]) {
  return logs.filter(({ level }) => level === 'warn').map(({ message }) => message);
}
