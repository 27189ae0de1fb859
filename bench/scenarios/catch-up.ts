import { seconds } from '../measure.js';
import { perSecond, report } from '../report.js';
import { newSink, open, SINK_KINDS } from '../sinks.js';
import { lakeWithOrders, orders, type Stage } from '../stage.js';

/** Many one-row commits, read after the last. */
export async function catchUp(stage: Stage) {
  const commits = stage.size(5000, 20);
  const lake = await lakeWithOrders();
  const empty = await lake.head();
  const writing = await seconds(async () => {
    for (let id = 0; id < commits; id++) await lake.run(`INSERT INTO orders ${orders(id, id + 1)}`);
  });
  for (const kind of SINK_KINDS) {
    const sink = await newSink(stage, kind);
    const following = await open(lake, sink);
    await following.sync({ until: empty });
    const reading = await seconds(() => following.sync());
    await sink.assertArrived(lake, commits);
    report(`Catching up on one-row commits, ${kind}`, perSecond(commits, reading), {
      other: `the writer: ${perSecond(commits, writing)}`,
      ratio: writing / reading,
    });
  }
}
