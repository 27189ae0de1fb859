import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { cached } from './cache.js';
import { ensureProgram } from './packages.js';

/** A small heap and a quick start matter more than peak speed, with several of these on two cores. */
export const LIGHT_JVM = ['-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', '-XX:-UsePerfData'];

function javaFile(name: string) {
  return fileURLToPath(new URL(`java/${name}`, import.meta.url));
}

/** Java 17 or later, with its compiler, which runs a program from its source. */
export async function java() {
  await ensureProgram('javac');
  return ensureProgram('java');
}

/** The class path of `java/<name>.pom.xml`. Its jars are fetched from Maven Central once, into `.cache`. */
export async function classPath(name: string) {
  const pom = javaFile(`${name}.pom.xml`);
  const version = createHash('sha256').update(readFileSync(pom)).digest('hex').slice(0, 12);
  const folder = await cached(`maven-${name}-${version}`, async (jars) => {
    await java();
    const maven = await ensureProgram('mvn');
    const folders = [`-DoutputDirectory=${jars}`, `-DmarkersDirectory=${jars}-markers`];
    // One Maven at a time, because its local repository has no lock.
    const lock = join(tmpdir(), `lakewake-maven-${process.getuid?.()}.lock`);
    const fetch = () =>
      promisify(execFile)('flock', [
        lock,
        maven,
        '-q',
        '-B',
        '-U',
        '-f',
        pom,
        'dependency:copy-dependencies',
        ...folders,
      ]);
    try {
      await fetch().catch(fetch).catch(fetch);
    } catch (cause) {
      throw new Error(`Maven could not fetch ${name}:\n${(cause as { stdout?: string }).stdout}`, { cause });
    }
  });
  return join(folder, '*');
}

/** The text of a Java properties file. */
export function properties(settings: Record<string, string | number | boolean>) {
  return Object.entries(settings)
    .map(([key, value]) => `${key}=${String(value).replaceAll('\\', '\\\\').replaceAll('\n', '\\n')}\n`)
    .join('');
}

/** Runs `java/<source>` with the jars of `java/<jars>.pom.xml`, and returns what it printed. */
export async function runJava(jars: string, source: string, args: string[]) {
  const jvm = ['-Xmx768m', ...LIGHT_JVM, '-Dfile.encoding=UTF-8', '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'];
  const command = [...jvm, '-cp', await classPath(jars), javaFile(source), ...args];
  return (await promisify(execFile)(await java(), command, { maxBuffer: 2 ** 28, timeout: 280_000 })).stdout;
}
