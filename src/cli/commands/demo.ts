import type { Command } from 'commander';
import { createLogger } from '../log.js';
import { stopSignal } from '../signals.js';
import { listenAddressOf, withListenFlags, type ListenFlags } from './ui.js';

export function register(program: Command): void {
  const command = program
    .command('demo')
    .description('try it on a small lake in a temporary folder; needs no server')
    .option('--ui', 'show the web page, on a lake that keeps changing');
  withListenFlags(command).action(async (flags: ListenFlags & { ui?: boolean }) => {
    // The demo is for people, also where its output is piped.
    process.env.LAKEWAKE_LOG_FORMAT ??= 'text';
    const options = { signal: stopSignal(), log: createLogger('warn'), setUpLog: createLogger() };
    const listen = await listenAddressOf(flags);
    const { browserDemo, terminalDemo } = await import('../demo/demo.js');
    try {
      if (flags.ui || listen) await browserDemo({ ...options, listen });
      else if (!(await terminalDemo(options))) process.exitCode = 1;
    } catch (error) {
      if (!options.signal.aborted) throw error;
    }
  });
}
