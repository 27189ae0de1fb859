// npm run bench -- [--small] [NAME…]. A name picks the scenarios that start with it.
import { execFileSync } from 'node:child_process';
import { cpus, totalmem } from 'node:os';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { beginRun } from '../test/services/shared.js';
import { HEADING } from './report.js';
import { bulk } from './scenarios/bulk.js';
import { catchUp } from './scenarios/catch-up.js';
import { distantCommit, distantDaemon, distantFiles, distantTables } from './scenarios/cloud.js';
import { avro, webhook } from './scenarios/consumers.js';
import { findingRows } from './scenarios/finding-rows.js';
import { hugeCommits, idle } from './scenarios/footprint.js';
import { latency } from './scenarios/latency.js';
import { scaleOut } from './scenarios/scale-out.js';
import { secondLake } from './scenarios/second-lake.js';
import { shaping } from './scenarios/shaping.js';
import { largeCatalog, largeTable, manyTables } from './scenarios/small-changes.js';
import { largeValues, manyColumns } from './scenarios/wide.js';
import { SINK_KINDS, type SinkKind } from './sinks.js';
import { setStage, tidily, type Stage } from './stage.js';

type Scenario = (stage: Stage) => Promise<void>;

function forEachSink(name: string, scenario: (stage: Stage, kind: SinkKind) => Promise<void>) {
  return Object.fromEntries(
    SINK_KINDS.map((kind): [string, Scenario] => [`${name}-${kind.toLowerCase()}`, (stage) => scenario(stage, kind)]),
  );
}

const SCENARIOS: Record<string, Scenario> = {
  ...forEachSink('bulk', bulk),
  ...forEachSink('shaping', shaping),
  avro,
  'second-lake': secondLake,
  webhook,
  'catch-up': catchUp,
  latency,
  'scale-out': scaleOut,
  'cloud-commit': distantCommit,
  'cloud-daemon': distantDaemon,
  'cloud-files': distantFiles,
  'cloud-tables': distantTables,
  'large-table': largeTable,
  'large-catalog': largeCatalog,
  'finding-rows': findingRows,
  idle,
  'many-tables': manyTables,
  ...forEachSink('wide-values', largeValues),
  ...forEachSink('wide-columns', manyColumns),
  ...forEachSink('huge', hugeCommits),
};

const { values, positionals } = parseArgs({ options: { small: { type: 'boolean' } }, allowPositionals: true });
const names = Object.keys(SCENARIOS);
const unknown = positionals.find((start) => !names.some((name) => name.startsWith(start)));
if (unknown) {
  console.error(`No scenario starts with "${unknown}". There are: ${names.join(', ')}.`);
  process.exit(2);
}

process.env.LAKEWAKE_EXTENSIONS ??= 'pypi';
process.env.LAKEWAKE_TEST_BIN ??= resolve('dist/cli/bin.cjs');
execFileSync(process.execPath, [process.env.LAKEWAKE_TEST_BIN, 'extensions']);
const endRun = beginRun();
try {
  const stage = await setStage(!!values.small);
  console.log(
    `${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node.js ${process.version}`,
  );
  if (values.small) console.log('The sizes are small, so the figures mean nothing.');
  console.log(`\n${HEADING}`);
  for (const name of names) {
    if (positionals.length === 0 || positionals.some((start) => name.startsWith(start)))
      await tidily(() => SCENARIOS[name](stage));
  }
} finally {
  await endRun();
}
