import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { briefly, LakewakeError } from '../errors/error.js';
import type { Logger } from '../util/logger.js';
import { whyHomeIsUnfit } from './home.js';
import type { Session } from './session.js';
import { ident, literal } from './sql.js';
import { makeTempFolder } from './temp-folder.js';

/** What it takes to read a lake with any catalog, on a disk or on S3. */
export const STANDARD_EXTENSIONS = ['ducklake', 'sqlite_scanner', 'postgres_scanner', 'httpfs'];

export interface ExtensionOptions {
  log: Logger;
  /** With `LAKEWAKE_EXTENSIONS` unset, go on to PyPI if DuckDB's repository fails. */
  fallBack?: boolean;
}

/** Loads an extension, first installing it from where `LAKEWAKE_EXTENSIONS` says if it is missing or damaged. */
export async function loadExtension(session: Session, name: string, options: ExtensionOptions): Promise<void> {
  await loadExtensions(session, [name], options);
}

/** Loads extensions, and returns where those came from that had to be installed. */
export async function loadExtensions(
  session: Session,
  names: readonly string[],
  { log, fallBack }: ExtensionOptions,
): Promise<Map<string, string>> {
  const chosen = process.env.LAKEWAKE_EXTENSIONS?.trim();
  const installed = new Map<string, string>();
  let source = chosen || 'duckdb';
  for (const name of names) {
    if (!/^[a-z][a-z0-9_]*$/.test(name)) throw new LakewakeError('USAGE', `"${name}" is not the name of an extension.`);
    if (await loads(session, name)) continue;
    await requireHome(session, name);
    log.info({ extension: name, source }, 'Installing a DuckDB extension');
    try {
      await install(session, name, source);
    } catch (error) {
      if (chosen || !fallBack || source === 'pypi') throw error;
      log.warn({ extension: name, cause: briefly(error) }, "DuckDB's repository failed, so trying PyPI");
      source = 'pypi';
      await install(session, name, source);
    }
    installed.set(name, source);
  }
  return installed;
}

async function loads(session: Session, name: string): Promise<boolean> {
  try {
    await session.run(`LOAD ${ident(name)}`);
    return true;
  } catch (error) {
    if (error instanceof Error && error.name === 'AbortError') throw error;
    return false;
  }
}

// INSTALL checks DuckDB's signature, then renames a whole file into place, so rival installers do no harm.
async function install(session: Session, name: string, source: string): Promise<void> {
  try {
    if (source === 'duckdb') await session.run(`FORCE INSTALL ${ident(name)}`);
    else if (source === 'pypi') await installFromPypi(session, name);
    else await installFile(session, join(source, `${name}.duckdb_extension`));
    await session.run(`LOAD ${ident(name)}`);
  } catch (error) {
    if (await loads(session, name)) return;
    const origin = { duckdb: "DuckDB's repository", pypi: 'PyPI' }[source] ?? `the folder ${source}`;
    const message = `The DuckDB extension ${name} could not be installed from ${origin}: ${briefly(error)}`;
    throw new LakewakeError('EXTENSION_MISSING', message, {
      cause: error,
      remedy:
        source === 'duckdb' && !process.env.LAKEWAKE_EXTENSIONS
          ? `Run ${installCommand(name)}, which also tries PyPI.`
          : `Set LAKEWAKE_EXTENSIONS to \`duckdb\`, \`pypi\` or a folder of NAME.duckdb_extension files, and run ${installCommand(name)}.`,
    });
  }
}

function installCommand(name: string): string {
  return `\`lakewake extensions${STANDARD_EXTENSIONS.includes(name) ? '' : ` ${name}`}\``;
}

/** DuckDB keeps extensions under the home folder. If it cannot write there, no other source would help. */
async function requireHome(session: Session, name: string): Promise<void> {
  const [row] = await session.rows<{ folder: string; version: string; platform: string }>(
    `SELECT current_setting('extension_directory') AS folder, version() AS version, platform FROM pragma_platform()`,
  );
  const problem = !row!.folder && whyHomeIsUnfit('.duckdb', 'extensions', row!.version, row!.platform);
  if (!problem) return;
  throw new LakewakeError('EXTENSION_MISSING', `The DuckDB extension ${name} cannot be installed, since ${problem}.`, {
    remedy: `Set HOME to a folder that lakewake may write to, or to one in which ${installCommand(name)} was run.`,
  });
}

async function installFile(session: Session, path: string): Promise<void> {
  if (!existsSync(path)) throw new Error(`There is no file ${path}.`);
  await session.run(`FORCE INSTALL ${literal(path)}`);
}

async function installFromPypi(session: Session, name: string): Promise<void> {
  const { downloadExtension } = await import('./extensions-pypi.js');
  const [build] = await session.rows<{ version: string; platform: string }>(
    'SELECT version() AS version, platform FROM pragma_platform()',
  );
  const folder = await makeTempFolder();
  try {
    await installFile(session, await downloadExtension({ name, ...build! }, folder.path));
  } finally {
    await folder.remove();
  }
}
