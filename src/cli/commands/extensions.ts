import type { Command } from 'commander';
import { createLogger } from '../log.js';
import { printLines } from '../output.js';

export function register(program: Command): void {
  program
    .command('extensions')
    .description('install the DuckDB extensions ahead of time')
    .argument('[names...]', 'more extensions, such as aws or azure')
    .action(async (more: string[]) => {
      const { Engine } = await import('../../engine/engine.js');
      const { loadExtensions, STANDARD_EXTENSIONS } = await import('../../engine/extensions.js');
      const names = [...new Set([...STANDARD_EXTENSIONS, ...more])];
      const log = createLogger();
      const engine = await Engine.open({ log });
      try {
        const sources = await engine.withSession((session) => loadExtensions(session, names, { log, fallBack: true }));
        const outcome = (name: string): string => (sources.has(name) ? `installed from ${sources.get(name)}` : 'ready');
        await printLines(names.map((name) => `${name.padEnd(17)} ${outcome(name)}`));
      } finally {
        await engine.close();
      }
    });
}
