import { once } from 'node:events';
import { lstat, mkdtemp, readdir, rename, rm } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
const PREFIX = 'lakewake-';
const OWNER_SOCKET = 'owner';
/** A longer path would be cut short without an error. */
const LONGEST_SOCKET_PATH = 100;

export interface TempFolder {
  path: string;
  remove(): Promise<void>;
}

const removeAll = (path: string): Promise<void> => rm(path, { recursive: true, force: true });

/** Only a socket that nobody listens on is refused. A process id would not tell, from another container. */
async function removeIfOrphaned(folder: string): Promise<void> {
  const path = join(folder, OWNER_SOCKET);
  if (!(await lstat(path)).isSocket()) return;
  const socket = connect(path);
  const refusal = await once(socket, 'connect').then(undefined, (error: NodeJS.ErrnoException) => error.code);
  socket.destroy();
  if (refusal === 'ECONNREFUSED') await removeAll(folder);
}

async function removeOrphans(): Promise<void> {
  const folders = (await readdir(tmpdir())).filter((name) => new RegExp(`^${PREFIX}\\w{6}$`).test(name));
  await Promise.allSettled(folders.map((name) => removeIfOrphaned(join(tmpdir(), name))));
}

let orphansRemoved: Promise<void> | undefined;

/** Makes a private folder. If this process is killed, the next one removes it. */
export async function makeTempFolder(): Promise<TempFolder> {
  await (orphansRemoved ??= removeOrphans().catch(() => undefined));
  const path = await mkdtemp(join(tmpdir(), PREFIX));
  const server = createServer((socket) => socket.destroy()).unref();
  // It gets its name only once it listens. Where there can be no socket, the folder is never taken for an orphan.
  const draft = join(path, `${OWNER_SOCKET}~`);
  if (Buffer.byteLength(draft) <= LONGEST_SOCKET_PATH) {
    await once(server.listen(draft), 'listening')
      .then(() => rename(draft, join(path, OWNER_SOCKET)))
      .catch(() => undefined);
  }
  return { path, remove: () => removeAll(path).finally(() => server.close()) };
}
