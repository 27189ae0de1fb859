import { execFile } from 'node:child_process';
import { mkdirSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { cached } from './cache.js';
import { classPath, java, LIGHT_JVM } from './maven.js';
import { freePort } from './ports.js';
import { startServer } from './server-process.js';
import { once, runFolder } from './shared.js';

async function apicurioJar() {
  const downloads = dirname(await classPath('registry'));
  const [archive] = readdirSync(downloads);
  const folder = await cached(archive.replace('.tar.gz', ''), async (target) => {
    mkdirSync(target, { recursive: true });
    await promisify(execFile)('tar', ['-xzf', join(downloads, archive), '-C', target]);
  });
  return join(folder, archive.replace('all.tar.gz', 'runner.jar'));
}

/** The address of Apicurio Registry's Confluent API, which the whole run shares. It demands BACKWARD compatibility. */
export function sharedRegistry(): Promise<string> {
  return once('registry', async () => {
    const [jar, port] = [await apicurioJar(), await freePort()];
    const url = `http://127.0.0.1:${port}/apis/ccompat/v6`;
    const settings = [
      '-Dquarkus.http.host=127.0.0.1',
      `-Dquarkus.http.port=${port}`,
      '-Dquarkus.log.level=WARN',
      '-Dregistry.rules.global.compatibility=BACKWARD',
    ];
    await startServer({
      program: await java(),
      args: ['-Xmx384m', ...LIGHT_JVM, ...settings, '-jar', jar],
      logFile: join(runFolder(), 'registry.log'),
      isReady: () =>
        fetch(`${url}/subjects`).then(
          ({ ok }) => ok,
          () => false,
        ),
    });
    return url;
  });
}

export async function askRegistry(path: string, method = 'GET', body?: object) {
  const headers = { 'content-type': 'application/vnd.schemaregistry.v1+json' };
  const reply = await fetch(`${await sharedRegistry()}/${path}`, { method, headers, body: JSON.stringify(body) });
  return reply.json();
}
