import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';

/** Compiles the sources without checking their types, which takes a moment. */
export function buildCommand(sources: string, outdir: string) {
  const files = readdirSync(sources, { recursive: true, encoding: 'utf8' }).map((name) => join(sources, name));
  const options = { outdir, outbase: sources, platform: 'node', target: 'node20' } as const;
  buildSync({ ...options, format: 'esm', entryPoints: files.filter((name) => name.endsWith('.ts')) });
  buildSync({
    ...options,
    format: 'cjs',
    entryPoints: [join(sources, 'cli/bin.cts')],
    outExtension: { '.js': '.cjs' },
  });
}
