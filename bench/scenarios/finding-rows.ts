import assert from 'node:assert';
import { defineSettings } from '../../src/config/library.js';
import { silentLogger } from '../../src/util/logger.js';
import { startViewer } from '../../src/viewer/server.js';
import type { Found, History } from '../../src/viewer/table-rows.js';
import { closeAfterTest } from '../../test/support/cleanup.js';
import { mediansInTurn, seconds } from '../measure.js';
import { millis, report } from '../report.js';
import { lakeWithOrders, type Stage } from '../stage.js';

const COMMITS = 20;

/** Asks the page's server what the page does when a person types an id and clicks the row. Each round takes another row. */
async function lookUps(rows: number) {
  const lake = await lakeWithOrders(rows);
  const ids = Array.from({ length: COMMITS }, (_, index) => Math.floor((rows * (index + 0.5)) / COMMITS));
  for (const id of ids) await lake.run(`UPDATE orders SET qty = qty + 1 WHERE id BETWEEN ${id} AND ${id + 19}`);
  return async (key: string | undefined) => {
    const settings = defineSettings({ lake: lake.catalog, tables: [{ match: 'orders', ...(key && { key }) }] });
    const viewer = await startViewer(settings, { listen: { host: '127.0.0.1', port: 0 }, log: silentLogger });
    closeAfterTest(() => viewer.close());
    const ask = async (route: string, query: Record<string, string>) =>
      (
        await fetch(`${viewer.url}api/${route}?${new URLSearchParams({ schema: 'main', table: 'orders', ...query })}`)
      ).json();
    return (round: number) =>
      seconds(async () => {
        const { rows, snapshot_id } = (await ask('find', { value: String(ids[round]) })) as Found;
        const [{ identity, digest }] = rows;
        const row = { id: String(snapshot_id), cells: JSON.stringify(identity), ...(digest && { digest }) };
        const { changes } = (await ask('history', row)) as History;
        assert.deepEqual([rows.length, ...changes.map((change) => change.row.op)], [1, 'c', 'u']);
      });
  };
}

/** Finding a row by its id and opening its history, in a big table and in a small one. */
export async function findingRows(stage: Stage) {
  const sizes = [stage.size(2_000_000, 2000), stage.size(20_000, 1000)];
  const [big, small] = [await lookUps(sizes[0]), await lookUps(sizes[1])];
  const [many, few] = sizes.map((size) => size.toLocaleString('en'));
  for (const key of ['id', undefined]) {
    const [inBig, inSmall] = await mediansInTurn(stage.size(COMMITS, 1), [await big(key), await small(key)]);
    const work = `A row and its history among ${many}, ${key ? 'with' : 'without'} a key`;
    report(work, millis(inBig), { other: `among ${few}: ${millis(inSmall)}`, ratio: inBig / inSmall });
  }
}
