import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { ensureProgram } from './packages.js';
import { once } from './shared.js';

/** A small heap and a quick start matter more than peak speed, with several of these on two cores. */
export const LIGHT_JVM = ['-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', '-XX:-UsePerfData'];

export function javaFile(name: string) {
  return fileURLToPath(new URL(`java/${name}`, import.meta.url));
}

/** Java 17 or later, with its compiler, which runs a program from its source. */
export async function java() {
  await ensureProgram('javac', 'default-jdk-headless');
  return ensureProgram('java', 'default-jdk-headless');
}

/** The class path of `java/<name>.pom.xml`. Its jars are fetched from Maven Central once, into `.cache`. */
export async function classPath(name: string) {
  const pom = javaFile(`${name}.pom.xml`);
  const version = createHash('sha256').update(readFileSync(pom)).digest('hex').slice(0, 12);
  const cache = fileURLToPath(new URL('../../.cache/maven', import.meta.url));
  const folder = join(cache, `${name}-${version}`);
  if (existsSync(folder)) return join(folder, '*');
  return once(`maven-${name}`, async () => {
    await java();
    const maven = await ensureProgram('mvn', 'maven');
    mkdirSync(cache, { recursive: true });
    const work = mkdtempSync(join(cache, 'fetching-'));
    const args = ['-q', '-B', '-f', pom, 'dependency:copy-dependencies', `-DoutputDirectory=${join(work, 'lib')}`];
    // One Maven at a time, because its local repository has no lock. A download that fails is tried again.
    const fetch = () =>
      promisify(execFile)('flock', [join(cache, 'lock'), maven, '-U', ...args, `-DmarkersDirectory=${work}`]);
    try {
      await fetch().catch(fetch).catch(fetch);
      if (!existsSync(folder)) renameSync(join(work, 'lib'), folder);
    } catch (error) {
      throw new Error(`Maven could not fetch ${name}:\n${(error as { stdout?: string }).stdout}`, { cause: error });
    } finally {
      rmSync(work, { recursive: true, force: true });
    }
    return join(folder, '*');
  });
}

/** The text of a Java properties file. */
export function properties(settings: Record<string, string | number | boolean>) {
  return Object.entries(settings)
    .map(([key, value]) => `${key}=${String(value).replaceAll('\\', '\\\\').replaceAll('\n', '\\n')}\n`)
    .join('');
}
