import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { cached } from '../services/cache.js';
import { findProgram, installPackage } from '../services/packages.js';
import { startProcess } from '../support/cli.js';
import { closeAfterTest } from '../support/cleanup.js';
import { scratchFolder } from '../support/lake.js';

const BASE = 'node:24-bookworm-slim';
const AUTHORITIES = '/etc/ssl/certs/ca-certificates.crt';

const run = promisify(execFile);

async function programOf(debianPackage: string) {
  if (!findProgram(debianPackage)) await installPackage(debianPackage);
  return debianPackage;
}

/** Debian and Node as the base image has them, from packages, so that no image registry is needed. */
function baseFiles() {
  return cached('image-base-bookworm-node-24', async (folder) => {
    const [node, local] = [scratchFolder(), join(folder, 'local')];
    mkdirSync(join(local, 'bin'), { recursive: true });
    const debian = ['--variant=apt', '--include=ca-certificates,libstdc++6', 'bookworm', join(folder, 'debian.tar')];
    await run(await programOf('mmdebstrap'), debian);
    await run('npm', ['install', '--no-audit', '--no-fund', '--prefix', node, 'node@24', 'npm@11']);
    cpSync(join(node, 'node_modules/node/bin/node'), join(local, 'bin/node'), { dereference: true });
    cpSync(join(node, 'node_modules/npm'), join(local, 'lib/node_modules/npm'), { recursive: true });
    symlinkSync('../lib/node_modules/npm/bin/npm-cli.js', join(local, 'bin/npm'));
  });
}

/** Builds the Dockerfile in a store of its own, where the stand-in cannot be taken for the real base image. */
export async function buildImage() {
  if (process.getuid?.() !== 0) throw new Error('`npm run test:image` needs root.');
  const program = await programOf('buildah');
  const store = scratchFolder();
  const flags = ['--root', join(store, 'root'), '--runroot', join(store, 'run'), '--storage-driver', 'overlay'];
  const env = { BUILDAH_ISOLATION: 'chroot', BUILDAH_FORMAT: 'docker' };
  const buildah = (...args: string[]) =>
    run(program, [...flags, ...args], { env: { ...process.env, ...env }, maxBuffer: 2 ** 26 }).then(
      ({ stdout }) => stdout.trim(),
      // The compiler's errors are on standard output.
      ({ message, stdout }) => Promise.reject(new Error(`${message}\n${stdout.slice(-4000)}`)),
    );
  closeAfterTest(() => buildah('rm', '--all'));

  const [files, base] = [await baseFiles(), await buildah('from', 'scratch')];
  await buildah('add', base, join(files, 'debian.tar'), '/');
  await buildah('copy', base, join(files, 'local'), '/usr/local');
  await buildah('config', '--env', 'PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', base);
  // The host may reach its registries through a proxy with an authority of its own.
  if (existsSync(AUTHORITIES)) {
    await buildah('copy', base, AUTHORITIES, '/usr/local/share/host.pem');
    await buildah('config', '--env', 'NODE_EXTRA_CA_CERTS=/usr/local/share/host.pem', base);
  }
  await buildah('commit', '--rm', base, BASE);
  const from = ['--pull-never', '--network', 'host', '--build-arg', 'LAKEWAKE_EXTENSIONS=pypi'];
  await buildah('bud', ...from, '-t', 'lakewake', '.');

  const { config } = JSON.parse(await buildah('inspect', '--type', 'image', 'lakewake')).Docker;
  const container = await buildah('from', '--pull-never', 'lakewake');
  /** Starts a command in the container, as the image's user and with its variables. */
  const start = (options: string[], command: string[]) =>
    startProcess(program, [...flags, 'run', '--network', 'host', ...options, container, '--', ...command], { env });
  return { config, start };
}
