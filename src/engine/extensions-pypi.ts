import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { unzipSync } from 'fflate';
import pRetry from 'p-retry';
import { messageOf } from '../errors/error.js';

export interface ExtensionBuild {
  name: string;
  /** DuckDB's, such as `v1.5.5`. */
  version: string;
  /** DuckDB's, such as `linux_amd64`. */
  platform: string;
}

const DEFAULT_INDEX = 'https://pypi.org/simple';
const DOWNLOAD_LIMIT_MS = 300_000;

const WHEEL_PLATFORMS: Record<string, RegExp> = {
  linux_amd64: /manylinux.*_x86_64\.whl$/,
  linux_arm64: /manylinux.*_aarch64\.whl$/,
  linux_amd64_musl: /musllinux.*_x86_64\.whl$/,
  linux_arm64_musl: /musllinux.*_aarch64\.whl$/,
  osx_amd64: /macosx.*_x86_64\.whl$/,
  osx_arm64: /macosx.*_arm64\.whl$/,
  windows_amd64: /win_amd64\.whl$/,
};

class Unreachable extends Error {}

/**
 * Unpacks an extension from its wheel into the folder, and returns the file. The wheels are a third party's packaging
 * of DuckDB's signed binaries, so nothing in them is run, and DuckDB checks the signature when it installs the file.
 */
export async function downloadExtension(build: ExtensionBuild, folder: string): Promise<string> {
  const wheel = await fetchWheel(build).catch((error: unknown) => {
    if (!(error instanceof Unreachable)) throw error;
    // Node's fetch knows no proxy and no pip.conf. pip does, if it is there.
    return wheelFromPip(build, folder).catch(() => Promise.reject(error));
  });
  const fileName = `${build.name}.duckdb_extension`;
  const [bytes] = Object.values(
    unzipSync(wheel, { filter: ({ name }) => name.endsWith(`/${build.version}/${fileName}`) }),
  );
  if (!bytes) throw new Error(`The wheel holds no ${fileName} for DuckDB ${build.version}.`);
  await writeFile(join(folder, fileName), bytes);
  return join(folder, fileName);
}

function projectOf({ name, version }: ExtensionBuild): { project: string; release: string } {
  return { project: `duckdb-extension-${name.replaceAll('_', '-')}`, release: version.replace(/^v/, '') };
}

async function fetchWheel(build: ExtensionBuild): Promise<Buffer> {
  const { project, release } = projectOf(build);
  const index = new URL(`${(process.env.PIP_INDEX_URL || DEFAULT_INDEX).replace(/\/+$/, '')}/${project}/`);
  const page = await get(index, index);
  const link = [...page.body.toString().matchAll(/href\s*=\s*["']([^"']+)["']/gi)]
    .map(([, href = '']) => new URL(href.replaceAll('&amp;', '&'), page.url))
    .find(({ pathname }) => pathname.includes(`-${release}-`) && WHEEL_PLATFORMS[build.platform]?.test(pathname));
  if (!link) throw new Error(`The index has no wheel of ${project} ${release} for ${build.platform}.`);
  const { body } = await get(link, index);
  const [, algorithm, expected] = /^#(sha256|sha384|sha512)=([0-9a-f]+)$/i.exec(link.hash) ?? [];
  if (algorithm && createHash(algorithm).update(body).digest('hex') !== expected?.toLowerCase()) {
    throw new Error(`The wheel of ${project} does not have the hash that the index gives.`);
  }
  return body;
}

/** The index's credentials go to its own origin only. */
function get(address: URL, index: URL): Promise<{ body: Buffer; url: string }> {
  const url = new URL(address.pathname + address.search, address.origin);
  const login = Buffer.from(decodeURIComponent(`${index.username}:${index.password}`)).toString('base64');
  const headers: Record<string, string> = { accept: 'text/html, */*;q=0.1' };
  if (index.username && url.origin === index.origin) headers.authorization = `Basic ${login}`;
  const unreachable = (error: Error): never => {
    throw new Unreachable(`${url.host} could not be reached (${messageOf(error.cause ?? error)}).`);
  };
  return pRetry(
    async () => {
      const response = await fetch(url, { headers, signal: AbortSignal.timeout(DOWNLOAD_LIMIT_MS) }).catch(unreachable);
      const body = Buffer.from(await response.arrayBuffer().catch(unreachable));
      if (response.ok) return { body, url: response.url };
      const mayPass = response.status >= 500 || response.status === 429;
      throw new (mayPass ? Unreachable : Error)(`${url.host}${url.pathname} answered ${response.status}.`);
    },
    { retries: 2, minTimeout: 300, shouldRetry: ({ error }) => error instanceof Unreachable },
  );
}

async function wheelFromPip(build: ExtensionBuild, folder: string): Promise<Buffer> {
  const { project, release } = projectOf(build);
  const flags = ['--no-deps', '--only-binary', ':all:', '--retries', '1', '--no-input', '--dest', folder];
  await promisify(execFile)('python3', ['-m', 'pip', 'download', ...flags, `${project}==${release}`], {
    cwd: folder,
    timeout: DOWNLOAD_LIMIT_MS,
  });
  const wheel = (await readdir(folder)).find((name) => name.endsWith('.whl')) ?? '';
  return readFile(join(folder, wheel));
}
