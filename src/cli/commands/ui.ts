import { once } from 'node:events';
import { Option, type Command } from 'commander';
import { LakewakeError } from '../../errors/error.js';
import type { Viewer } from '../../viewer/server.js';
import { keyOption, withLakeFlags, type LakeFlags } from '../lake-flags.js';
import { createLogger } from '../log.js';
import { printLines } from '../output.js';
import { stopSignal } from '../signals.js';

export interface ListenFlags {
  listen?: string;
  port?: string;
}

interface Flags extends LakeFlags, ListenFlags {
  key?: string[];
  allowHost?: string[];
  open?: boolean;
}

export function withListenFlags(command: Command): Command {
  return command
    .option('--listen <address>', "the page's host:port (default: 127.0.0.1:9465, or a free port)")
    .addOption(new Option('--port <port>', "the page's port on loopback; 0 takes a free one").conflicts('listen'));
}

export async function listenAddressOf(flags: ListenFlags): Promise<{ host: string; port: number } | undefined> {
  const text = flags.listen ?? flags.port;
  if (text === undefined) return undefined;
  const { listenAddress } = await import('../../config/schema.js');
  const { data } = listenAddress.safeParse(text);
  if (!data) throw new LakewakeError('USAGE', `"${text}" is no address.`, { remedy: 'Give a port, or host:port.' });
  return data;
}

export function register(program: Command): void {
  withListenFlags(withLakeFlags(program.command('ui')))
    .description("browse the lake's commits in a local web page")
    .addOption(keyOption())
    .option('--allow-host <names...>', 'host names by which the page may be reached')
    .option('--open', 'open it in the browser')
    .action(async (flags: Flags) => {
      const signal = stopSignal();
      const listen = await listenAddressOf(flags);
      const { settingsForUi } = await import('../undo-command.js');
      const { narrowRules } = await import('../../shape/rules.js');
      const { startViewer } = await import('../../viewer/server.js');
      const { settings, undoCommand, close } = settingsForUi(flags);
      const tables = narrowRules(settings.tables, [], flags.key);
      let viewer: Viewer | undefined;
      try {
        viewer = await startViewer(
          { ...settings, tables },
          { listen, allowedHosts: flags.allowHost, undoCommand, log: createLogger() },
        );
        await printLines([`The lake's commits are at ${viewer.url} until you press Ctrl-C.`]);
        if (flags.open) (await import('../browser.js')).openInBrowser(viewer.url);
        if (!signal.aborted) await once(signal, 'abort');
      } finally {
        await Promise.all([viewer?.close(), close()]);
      }
    });
}
