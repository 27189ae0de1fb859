import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { cached } from '../services/cache.js';
import { findProgram } from '../services/packages.js';
import { freePort } from '../services/ports.js';
import { startServer } from '../services/server-process.js';
import { closeAfterTest } from '../support/cleanup.js';
import { scratchFolder } from '../support/lake.js';

/** From conda-forge, because Debian's package starts a service. */
async function prometheusProgram() {
  const installed = findProgram('prometheus');
  if (installed) return installed;
  if (!findProgram('micromamba')) throw new Error('Put `prometheus` on PATH, or `micromamba` to fetch it with.');
  const from = ['--override-channels', '-c', 'conda-forge', 'prometheus'];
  const fetch = (prefix: string) => promisify(execFile)('micromamba', ['create', '-q', '-y', '-p', prefix, ...from]);
  return join(await cached('prometheus', fetch), 'bin/prometheus');
}

/** Scrapes one target each second. Gives a function that runs a query over the last minute, or at this instant. */
export async function startPrometheus(target: string) {
  const [folder, address] = [scratchFolder(), `127.0.0.1:${await freePort()}`];
  const jobs = [{ job_name: 'lakewake', scrape_interval: '1s', static_configs: [{ targets: [target] }] }];
  writeFileSync(join(folder, 'prometheus.yml'), JSON.stringify({ scrape_configs: jobs }));
  const kill = await startServer({
    program: await prometheusProgram(),
    args: ['--config.file=prometheus.yml', '--storage.tsdb.path=data', `--web.listen-address=${address}`],
    logFile: join(folder, 'log'),
    isReady: () =>
      fetch(`http://${address}/-/ready`).then(
        ({ ok }) => ok,
        () => false,
      ),
    options: { cwd: folder },
  });
  closeAfterTest(() => kill('SIGKILL'));
  return async (query: string, isInstant: boolean): Promise<{ metric: Record<string, string> }[]> => {
    const now = Date.now() / 1000;
    const range = { start: `${now - 60}`, end: `${now}`, step: '1' };
    const parameters = new URLSearchParams({ query, ...(!isInstant && range) });
    const reply = await fetch(`http://${address}/api/v1/${isInstant ? 'query' : 'query_range'}?${parameters}`);
    const { data, error } = await reply.json();
    if (error) throw new Error(`${error}: ${query}`);
    return data.result;
  };
}
