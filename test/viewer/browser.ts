import { chromium, type Browser, type BrowserContext, type Locator, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect } from 'vitest';
import { defineSettings, type SettingsInput } from '../../src/config/library.js';
import { silentLogger } from '../../src/util/logger.js';
import { startViewer, type ViewerOptions } from '../../src/viewer/server.js';
import { ensureProgram } from '../services/packages.js';
import { closeAfterTest } from '../support/cleanup.js';
import type { TestLake } from '../support/lake.js';

const LIMIT_MS = 120_000;
/** Chromium would otherwise draw its own toolbar as a page, and emulate a graphics card. */
const SPARING = [
  '--disable-gpu',
  '--disable-features=InitialWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIReloadButton',
];
let browser: Browser;
/** A tab costs a fraction of a window. */
let window: BrowserContext;

/** Gives the tests of a file one browser. */
export function useBrowser() {
  beforeAll(async () => {
    const executablePath = process.env.LAKEWAKE_TEST_CHROMIUM ?? (await ensureProgram('chromium'));
    browser = await chromium.launch({ executablePath, args: SPARING, timeout: LIMIT_MS });
    window = await browser.newContext({ permissions: ['clipboard-read', 'clipboard-write'] });
    // The window closes with its last tab.
    await window.newPage();
  });
  afterAll(() => browser?.close());
}

export async function serve(lake: TestLake, more: Partial<SettingsInput> = {}, options: Partial<ViewerOptions> = {}) {
  const settings = defineSettings({ lake: lake.catalog, ...more }, lake.folder);
  const viewer = await startViewer(settings, { listen: { host: '127.0.0.1', port: 0 }, log: silentLogger, ...options });
  closeAfterTest(() => viewer.close());
  return { ...viewer, settings };
}

/** A new tab. `troubles` are its script's errors, and what it loads from elsewhere. */
export async function visit(url: string, hash = '') {
  const page = await window.newPage();
  closeAfterTest(() => page.close());
  page.setDefaultTimeout(LIMIT_MS);
  const troubles: string[] = [];
  page.on('pageerror', (error) => troubles.push(error.message));
  page.on('request', (request) => request.url().startsWith(url) || troubles.push(request.url()));
  await page.goto(url + hash);
  return { page, troubles };
}

export async function open(lake: TestLake, more: Partial<SettingsInput> = {}, hash = '') {
  const { url, settings } = await serve(lake, more);
  return { ...(await visit(url, hash)), url, settings };
}

/** Clicks a link. Finding it by its role would work out the name of every link on the page. */
export function follow(within: Page | Locator, text: string) {
  return within.locator('a', { hasText: text }).click();
}

export function eventually<Value>(read: () => Promise<Value>) {
  return expect.poll(read, { timeout: LIMIT_MS, interval: 100 });
}

export function textsOf(locator: Locator) {
  return eventually(async () => (await locator.allInnerTexts()).map((text) => text.replace(/\s+/g, ' ').trim()));
}

/** The grid's rows, less the link at the end of each. */
export function rowsOf(page: Page) {
  const texts = () => page.locator('.commit:not([aria-busy]) tbody tr').allInnerTexts();
  return eventually(async () =>
    (await texts()).map((text) =>
      text
        .replace(/History\s*$/, '')
        .replace(/\s+/g, ' ')
        .trim(),
    ),
  );
}

/** Whether all of an element can be seen without scrolling, with nothing over either of its ends. */
export function isInView(locator: Locator) {
  return locator.evaluate((element) => {
    const { left, right, top, height } = element.getBoundingClientRect();
    return [left + 3, right - 3].every((x) =>
      element.contains(element.ownerDocument.elementFromPoint(x, top + height / 2)),
    );
  });
}
