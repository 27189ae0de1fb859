import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { verify } from '../../admin/verify.js';
import { findSettings } from '../../config/find.js';
import type { Settings } from '../../config/settings.js';
import { run } from '../../daemon/run.js';
import { followBatches } from '../../read/changes.js';
import { LakeReader } from '../../read/reader.js';
import type { Logger } from '../../util/logger.js';
import { openInBrowser } from '../browser.js';
import { EventPrinter } from '../event-printer.js';
import { verdictLines } from '../operate/verdict-text.js';
import { printLines } from '../output.js';
import { colorsFor, shellWord } from '../terminal/text.js';
import { ownCommand, undoCommandWith } from '../undo-command.js';
import { Shop, STORY, trade, WRONG_PRICE } from './shop.js';

interface DemoOptions {
  log: Logger;
  /** Tells of an extension being fetched, which takes a while. */
  setUpLog: Logger;
  signal: AbortSignal;
}

const SETTINGS = `name: demo
lake:
  catalog: shop.ducklake
tables:
  - match: "*.*"
    key: [id]
sinks:
  mirror: { type: duckdb, path: mirror.duckdb }
`;

const COMMITS_BEFORE_THE_PAGE = 32;
const BETWEEN_COMMITS_MS = 2500;

/** The user's own LAKEWAKE_* variables must not point the demo at a real lake or sink. */
async function prepare(): Promise<{ folder: string; settings: Settings }> {
  const folder = await mkdtemp(join(tmpdir(), 'lakewake-demo-'));
  await writeFile(join(folder, 'lakewake.yaml'), SETTINGS);
  return { folder, settings: findSettings({ config: 'lakewake.yaml' }, {}, folder) };
}

/** Tells a short story in the terminal, and leaves its lake to be explored. Returns whether the mirror verified. */
export async function terminalDemo({ log, setUpLog, signal }: DemoOptions): Promise<boolean> {
  const colors = colorsFor(process.stdout);
  const step = (text: string): Promise<void> => printLines(['', colors.bold(text)]);
  const { folder, settings } = await prepare();
  const shop = await Shop.open(folder, setUpLog);
  const reader = new LakeReader(settings, { log, signal });
  try {
    await printLines([
      colors.bold('1. A small DuckLake with products and orders, and a DuckDB mirror of it'),
      `   in ${folder}`,
    ]);
    await run(settings, { once: true, log, signal });
    const after = await reader.read(async ({ lake }) => (await lake.head()).id);

    await step('2. Four jobs commit to the lake. This is what each really changed:\n');
    const ids: number[] = [];
    for (const commit of STORY) ids.push(await shop.commit(commit));
    const printer = new EventPrinter(settings.name, {});
    for await (const staged of followBatches(reader, { after, signal })) await printer.print(staged);

    await step('3. The mirror catches up, and is verified against the lake:\n');
    await run(settings, { once: true, log, signal });
    const verdicts = await verify(settings, { log, signal });
    await printLines(verdicts.flatMap((verdict) => verdictLines(verdict, true, colors)));

    await step('Try next:\n');
    await printLines(
      nextSteps(folder, ids[STORY.indexOf(WRONG_PRICE)]!).map(
        ([command, why]) => `  ${command}\n      ${colors.dim(`# ${why}`)}`,
      ),
    );
    return verdicts.every(({ ok }) => ok);
  } finally {
    await Promise.all([reader.close(), shop.close()]);
  }
}

function nextSteps(folder: string, wrongPriceId: number): [command: string, why: string][] {
  const command = ownCommand();
  const config = `-c ${shellWord(join(folder, 'lakewake.yaml'))}`;
  return [
    [`${command} history products --where "id = 4" ${config}`, 'who made espresso beans cost 1.25?'],
    [`${command} undo ${wrongPriceId} ${config}`, 'the SQL that puts the prices back'],
    [`${command} demo --ui`, 'the same in the browser, on a lake that keeps changing'],
    [
      `${command} init --lake ${shellWord(join(folder, 'shop.ducklake'))} --output -`,
      'settings; try it on a lake of your own',
    ],
  ];
}

/** Serves the page on a lake that keeps changing, with its mirror following, until the signal. */
export async function browserDemo(options: DemoOptions & { listen?: { host: string; port: number } }): Promise<void> {
  const { log, setUpLog, listen } = options;
  const { startViewer } = await import('../../viewer/server.js');
  const { folder, settings } = await prepare();
  const ended = new AbortController();
  const signal = AbortSignal.any([options.signal, ended.signal]);
  const cleanUps: (() => Promise<unknown>)[] = [() => rm(folder, { recursive: true, force: true })];
  try {
    const shop = await Shop.open(folder, setUpLog);
    cleanUps.push(() => shop.close());
    for (const commit of STORY) await shop.commit(commit);
    let count = 0;
    while (count < COMMITS_BEFORE_THE_PAGE && !signal.aborted) await shop.commit(trade(count++));
    const undoCommand = undoCommandWith(['--config', join(folder, 'lakewake.yaml')]);
    const viewer = await startViewer(settings, { listen, undoCommand, log });
    cleanUps.push(() => viewer.close());
    const mirroring = run(settings, { log, signal });
    cleanUps.push(() => mirroring.catch(() => undefined));
    await printLines([`A shop's lake is changing at ${viewer.url} until you press Ctrl-C.`]);
    if (process.stdout.isTTY) openInBrowser(viewer.url);
    for (;;) {
      await Promise.race([sleep(BETWEEN_COMMITS_MS, undefined, { signal }), mirroring]);
      signal.throwIfAborted();
      await shop.commit(trade(count++));
    }
  } finally {
    ended.abort();
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  }
}
