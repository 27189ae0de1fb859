/** The folders of `src`, lowest first. Each may import only those before it. */
const LAYERS =
  'util errors engine postgres source shape events offsets sinks config control daemon admin read viewer cli'.split(
    ' ',
  );

export default {
  forbidden: [
    ...LAYERS.slice(0, -1).map((layer, index) => ({
      name: `${layer}-imports-only-lower-layers`,
      severity: 'error',
      from: { path: `^src/${layer}/` },
      to: { path: '^src/', pathNot: `^src/(${LAYERS.slice(0, index + 1).join('|')})/` },
    })),
    {
      name: 'every-folder-is-a-layer',
      severity: 'error',
      from: { path: '^src/.*/', pathNot: `^src/(${LAYERS.join('|')})/` },
      to: {},
    },
    {
      name: 'only-the-registry-knows-a-sink',
      severity: 'error',
      from: { pathNot: '^src/sinks/(registry|duckdb/|ducklake/|kafka/|postgres/|webhook/)' },
      to: { path: '^src/sinks/(duckdb|ducklake|kafka|postgres|webhook)/' },
    },
    { name: 'no-circle', severity: 'error', from: {}, to: { circular: true } },
  ],
  // Imports of types count too.
  options: { tsPreCompilationDeps: true, includeOnly: '^src/', tsConfig: { fileName: 'tsconfig.json' } },
};
