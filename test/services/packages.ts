import { execFile } from 'node:child_process';
import { accessSync, constants, existsSync, readdirSync, statSync, writeSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';

/** Debian's package of each program that some test needs. */
const PACKAGES = {
  initdb: 'postgresql',
  javac: 'default-jdk-headless',
  java: 'default-jdk-headless',
  mvn: 'maven',
  kcat: 'kcat',
  python3: 'python3',
  chromium: 'chromium',
  curl: 'curl',
  openssl: 'openssl',
};

/** Debian keeps Postgres's programs off PATH. The newest version comes first. */
function postgresFolders() {
  const root = '/usr/lib/postgresql';
  const versions = existsSync(root) ? readdirSync(root).sort((a, b) => Number(b) - Number(a)) : [];
  return versions.map((version) => join(root, version, 'bin'));
}

function isProgram(path: string) {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The program's path, if it is installed. */
export function findProgram(program: string) {
  return [...(process.env.PATH ?? '').split(delimiter), ...postgresFolders()]
    .map((folder) => join(folder, program))
    .find(isProgram);
}

const isRoot = () => process.getuid?.() === 0;

/** Says what a run may install, before any of it is. */
export function announceInstalls() {
  const missing = new Set(Object.entries(PACKAGES).flatMap(([program, name]) => (findProgram(program) ? [] : name)));
  if (missing.size === 0) return;
  console.log(
    `A test that needs one of these will install it with \`${isRoot() ? '' : 'sudo '}apt-get\`: ${[...missing].join(', ')}.\n` +
      '`npm run test:quick` installs none of them.',
  );
}

/** Installs a Debian package, one installer at a time across processes. */
export async function installPackage(debianPackage: string) {
  const advice = `The tests need the Debian package ${debianPackage}, or its equivalent on this system. Install it`;
  if (!findProgram('apt-get')) throw new Error(`${advice}: there is no apt-get here to do so.`);
  const install = 'apt-get -qq -y -o DPkg::Lock::Timeout=600 --no-install-recommends install "$0"';
  const script = `export DEBIAN_FRONTEND=noninteractive; ${install} || { apt-get -qq update; ${install}; }`;
  const asRoot = isRoot() ? [] : ['sudo', '-n'];
  writeSync(2, `Installing: ${isRoot() ? '' : 'sudo '}apt-get install ${debianPackage}\n`);
  const lock = join(tmpdir(), `lakewake-apt-${process.getuid?.()}.lock`);
  try {
    await promisify(execFile)('flock', [lock, ...asRoot, 'sh', '-c', script, debianPackage], { maxBuffer: 2 ** 26 });
  } catch (cause) {
    throw new Error(`${advice}: \`apt-get install ${debianPackage}\` failed.`, { cause });
  }
}

/** The program's path, after installing its package if need be. */
export async function ensureProgram(program: keyof typeof PACKAGES) {
  if (process.env.LAKEWAKE_TEST_QUICK) throw new Error(`A quick test may not need ${program}.`);
  if (!findProgram(program)) await installPackage(PACKAGES[program]);
  const path = findProgram(program);
  if (!path) throw new Error(`The package ${PACKAGES[program]} is installed, but ${program} is not on PATH.`);
  return path;
}
