import { existsSync } from 'node:fs';
import { dirname, isAbsolute, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { resolvePath } from '../util/local-path.js';
import { catalogFileOf, type CatalogLocation } from './catalog/location.js';
import type { StoredPath } from './catalog/schema-history.js';
import type { LakeSettings } from './settings.js';

export function isRemote(path: string): boolean {
  return /^[a-z][a-z0-9+]+:\/\//i.test(path);
}

function withoutFileScheme(path: string): string {
  if (!/^file:/i.test(path)) return path;
  // DuckDB's own writer does not percent-encode, so a folder may really have "%20" in its name.
  const verbatim = path.replace(/^file:(?:\/\/(?:localhost)?)?/i, '');
  return existsSync(verbatim) || /%(?![0-9a-f]{2})/i.test(path) ? verbatim : fileURLToPath(path);
}

function withAncestors(folder: string): string[] {
  return dirname(folder) === folder ? [folder] : [folder, ...withAncestors(dirname(folder))];
}

/** Turns the catalog's paths into ones that this process can open. */
export class DataPaths {
  readonly #root: string;
  /** A relative path is relative to wherever the writer ran. These are the likely places. */
  readonly #writerFolders: string[];

  constructor(catalogDataPath: string, settings: LakeSettings, location: CatalogLocation) {
    const baseFolder = settings.baseFolder ?? process.cwd();
    const override = settings.dataPath && withoutFileScheme(settings.dataPath);
    const root = override ? (isRemote(override) ? override : resolvePath(override, baseFolder)) : catalogDataPath;
    this.#root = /[\\/]$/.test(root) || !root ? root : `${root}/`;
    const catalogFile = catalogFileOf(location);
    const nearCatalog = catalogFile ? withAncestors(dirname(catalogFile)) : [];
    this.#writerFolders = [...new Set([...nearCatalog.slice(0, 1), baseFolder, process.cwd(), ...nearCatalog])];
  }

  /** The data path as it is written, for telling what kind of storage it is. */
  get root(): string {
    return this.#root;
  }

  /** Joins the data path and the given paths, each unless the next is absolute. */
  locate(paths: readonly StoredPath[]): string {
    const joined = paths.reduce(
      (base, { path, isRelative }) => (isRelative ? base + path : withoutFileScheme(path)),
      withoutFileScheme(this.#root),
    );
    if (isRemote(joined) || isAbsolute(joined)) return joined;
    const candidates = this.#writerFolders.map((folder) => resolvePath(joined, folder));
    return candidates.find((candidate) => existsSync(candidate)) ?? candidates[0] ?? resolve(joined);
  }
}
