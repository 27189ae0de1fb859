import { execFile } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';

function isProgram(path: string) {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The program's path, from PATH or else from `folders`. */
export function findProgram(program: string, folders: string[] = []) {
  return [...(process.env.PATH ?? '').split(delimiter), ...folders]
    .map((folder) => join(folder, program))
    .find(isProgram);
}

/** Installs a Debian package, one installer at a time across processes. */
export async function installPackage(debianPackage: string) {
  const advice = `The tests need the Debian package ${debianPackage}, or its equivalent on this system. Install it`;
  if (!findProgram('apt-get')) throw new Error(`${advice}: there is no apt-get here to do so.`);
  const install = 'apt-get -qq -y -o DPkg::Lock::Timeout=600 --no-install-recommends install "$0"';
  const script = `export DEBIAN_FRONTEND=noninteractive; ${install} || { apt-get -qq update; ${install}; }`;
  const asRoot = process.getuid?.() === 0 ? [] : ['sudo', '-n'];
  const lock = join(tmpdir(), `lakewake-apt-${process.getuid?.()}.lock`);
  try {
    await promisify(execFile)('flock', [lock, ...asRoot, 'sh', '-c', script, debianPackage], { maxBuffer: 2 ** 26 });
  } catch (cause) {
    throw new Error(`${advice}: \`apt-get install ${debianPackage}\` failed.`, { cause });
  }
}

/** The program's path, after installing its package if need be. `folders` lists where it may lie besides PATH. */
export async function ensureProgram(program: string, debianPackage: string, folders = (): string[] => []) {
  if (!findProgram(program, folders())) await installPackage(debianPackage);
  const path = findProgram(program, folders());
  if (!path) throw new Error(`The package ${debianPackage} is installed, but ${program} is not on PATH.`);
  return path;
}
