import { spawn } from 'node:child_process';

const OPENERS: Partial<Record<NodeJS.Platform, string>> = { darwin: 'open', win32: 'explorer' };

/** Opens the user's browser, if there is a desktop. The address is printed as well, so a failure does not matter. */
export function openInBrowser(url: string): void {
  const hasDesktop = process.env.DISPLAY || process.env.WAYLAND_DISPLAY;
  const opener = OPENERS[process.platform] ?? (hasDesktop ? 'xdg-open' : undefined);
  if (!opener) return;
  spawn(opener, [url], { stdio: 'ignore', detached: true })
    .on('error', () => undefined)
    .unref();
}
