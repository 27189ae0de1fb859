import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { findSettings } from '../../src/config/find.js';
import { parseTarget } from '../../src/config/target.js';
import { redact } from '../../src/errors/secrets.js';
import { scratchFolder } from '../support/lake.js';

const SAMPLE = `name: shop
lake:
  catalog: sqlite:läke.sqlite # the catalog
poll_interval: 1.5s
tables:
  - match: "*.*"
    key: [id]
  - match: main.customers
    exclude_columns: [card_number]
sinks:
  app: { type: postgres, url: "postgres://app", settle: 5s }
http: { listen: "127.0.0.1:9464" }
`;

function load(text: string | Buffer, env = {}, folder = scratchFolder()) {
  writeFileSync(join(folder, 'lakewake.yaml'), text);
  return findSettings({}, env, folder);
}

function refusalOf(text: string | Buffer, env = {}) {
  try {
    load(text, env);
  } catch (error) {
    expect(error).toMatchObject({ code: 'SETTINGS_INVALID', policy: 'usage' });
    return (error as Error).message;
  }
  throw new Error('The settings were accepted.');
}

describe('a file as people save it', () => {
  const utf16 = (text: string) => Buffer.from(text, 'utf16le');
  test.each(
    Object.entries({
      plain: SAMPLE,
      'a BOM': `\uFEFF${SAMPLE}`,
      CRLF: SAMPLE.replaceAll('\n', '\r\n'),
      CR: SAMPLE.replaceAll('\n', '\r'),
      'UTF-16LE': utf16(`\uFEFF${SAMPLE}`),
      'UTF-16BE': utf16(`\uFEFF${SAMPLE}`).swap16(),
      'no-break spaces': SAMPLE.replaceAll('  ', '\u00a0\u00a0').replace('name: ', 'name:\u00a0'),
      'an end mark': `${SAMPLE}\x1a`,
      'a Latin-1 comment': Buffer.concat([Buffer.from(SAMPLE), Buffer.from('# café', 'latin1')]),
      Postgres: SAMPLE.replace('type: postgres', 'type: Postgres'),
      postgresql: SAMPLE.replace('type: postgres', 'type: postgresql'),
      'key: id': SAMPLE.replace('[id]', 'id'),
      'empty settings': `${SAMPLE}start:\nlease: null\n`,
      'a bare port': SAMPLE.replace('"127.0.0.1:9464"', '9464'),
    }),
  )('%s', (_, text) => {
    const tables = [
      { match: '*.*', key: ['id'], origin: 'lakewake.yaml:6' },
      { match: 'main.customers', excludeColumns: ['card_number'], origin: 'lakewake.yaml:8' },
    ];
    const settings = load(text);
    expect(settings).toMatchObject({
      name: 'shop',
      lake: { catalog: 'sqlite:läke.sqlite' },
      pollIntervalMs: 1500,
      leaseMs: 15_000,
      memoryLimitBytes: 1e9,
      offsets: 'lake',
      sinks: [{ name: 'app', type: 'postgres', start: 'copy', tables, settle: { quietMs: 5000, maxMs: 60_000 } }],
      http: { host: '127.0.0.1', port: 9464 },
    });
    expect(settings.tables).toEqual(tables);
  });

  test('shorthands, anchors, and values that YAML would respell', () => {
    const settings = load(`name: 2024
x-hidden: &hidden { exclude_columns: "card, pin" }
lake: { catalog: a.ducklake, data_path: ~/data, secrets: { type: s3, secret: 0123456, use_ssl: false } }
tables: [orders, { <<: *hidden, match: people, key: [1, 007] }]`);
    expect(settings.name).toBe('2024');
    expect(settings.lake.dataPath).toBe(`${homedir()}/data/`);
    expect(settings.lake.secrets).toEqual([{ type: 's3', secret: '0123456', use_ssl: false }]);
    expect(settings.tables).toMatchObject([
      { match: 'orders' },
      { key: ['1', '007'], excludeColumns: ['card', 'pin'] },
    ]);
    expect(redact('denied for 0123456')).toBe('denied for ***');
  });
});

describe('a mistake is named by its line and cause', () => {
  test.each([
    [
      'poll_interval:',
      'pol_interval:',
      /^lakewake.yaml:4: pol_interval: unknown setting. Did you mean poll_interval\?/,
    ],
    ['exclude_columns', 'exclude', /:9: tables\[1\].exclude: .*Did you mean exclude_columns\?/],
    ['exclude_columns', 'excludeColumns', /:9: .*Did you mean exclude_columns\?/],
    ['url:', 'uri:', /:11: sinks.app.uri: .*Did you mean url\?/],
    ['1.5s', '200', /:4: poll_interval: expected a duration/],
    ['1.5s', '0ms', /:4: poll_interval: expected at least 1ms/],
    ['1.5s', '30d', /:4: poll_interval: expected at most 1d/],
    ['type: postgres', 'type: mysql', /:11: sinks.app.type: expected one of duckdb, ducklake, kafka, postgres/],
    ['type: postgres, url: "postgres://app"', 'type: duckdb', /:11: sinks.app.path: this is required/],
    ['settle: 5s', 'mode: changelog, settle: 5s', /:11: sinks.app.settle: this is for mirrors only/],
    ['settle: 5s', 'settle: 5s, settle_max: 1s', /settle_max: expected at least as long/],
    ['name: shop', 'start: latest', /:1: start: latest is for streams only/],
    ['"*.*"', '*.*', /:6: .*Put the pattern in quotes/],
    ['"*.*"', '“*.*”', /:6: .*typographic quotes/],
    ['  catalog', '\tcatalog', /:3: .*tab/],
    ['poll_interval: 1.5s', 'name: other', /:4: name is set twice/],
    ['    key', '   key', /:7: this is not valid YAML/],
    [
      '- match: main.customers\n    exclude_columns: [card_number]',
      '- { match: a, exclude_columns: b, c }',
      /:8: .*lists in \[ \]/,
    ],
    ['poll_interval', '---\npoll_interval', /:4: a second document/],
    ['läke', '${MISSING}', /:3: lake.catalog: the environment variable MISSING is not set/],
    ['läke', '${file:absent}', /:3: lake.catalog: the file .*absent does not exist/],
    ['läke', '${OPEN', /:3: .*expected \$\{VAR\}/],
    ['9464', '99999', /:12: http.listen: expected host:port/],
    [SAMPLE, '# nothing\n', /:1: there are no settings/],
    [SAMPLE, 'lake: &a [*a]', /an alias holds itself/],
  ])('%j as %j', (right, wrong, message) => {
    expect(refusalOf(SAMPLE.replace(right, () => wrong))).toMatch(message);
  });

  test('text that is not UTF-8', () => {
    expect(refusalOf(Buffer.from(SAMPLE, 'latin1'))).toMatch(/:3: .*Save the file as UTF-8/);
  });

  test('UTF-16 without a BOM', () => {
    expect(() => load(Buffer.from(SAMPLE, 'utf16le'))).toThrow(/no byte order mark. Save it as UTF-8/);
  });

  test('aliases that multiply without end', () => {
    const levels = Array.from(
      { length: 12 },
      (_, n) => `x-${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`).join(', ')}]`,
    );
    expect(refusalOf(['lake: a', 'x-0: &a0 [1]', ...levels].join('\n'))).toMatch(/an alias .* cannot be followed/);
  });

  test('two sinks with one DuckDB file, however they reach it', () => {
    const folder = scratchFolder();
    symlinkSync(folder, join(folder, 'link'));
    const text =
      'lake: a\nsinks:\n  one: { type: duckdb, path: m.duckdb }\n  two: { type: duckdb, path: link/m.duckdb }';
    expect(() => load(text, {}, folder)).toThrow(/:4: sinks.two: sink one writes .*m.duckdb too/);
  });

  test('all mistakes at once, and no value', () => {
    const message = refusalOf('lake: a\nlease: hunter22\nmemory_limit: ${SECRET}', { SECRET: 'hunter33' });
    expect(message.split('\n')).toEqual([
      expect.stringContaining(':2: lease'),
      expect.stringContaining(':3: memory_limit'),
    ]);
    expect(message).not.toContain('hunter');
  });
});

describe('substitution', () => {
  test('fills in variables, defaults and files, as text and never as YAML', () => {
    const folder = scratchFolder();
    writeFileSync(join(folder, 'secret.txt'), '\uFEFFp@ss: "word" #1\r\n');
    const text = `name: \${EMPTY:-\${OTHER:-fallback}} # \${UNSET}
lease: \${UNSET:-}
lake: { catalog: postgres:\${URL}, secrets: [{ type: s3, secret: \${file:secret.txt}, scope: $\${literal} }] }`;
    const settings = load(text, { EMPTY: '', URL: 'a }\nname: ${b}' }, folder);
    expect(settings).toMatchObject({ name: 'fallback', leaseMs: 15_000 });
    expect(settings.lake).toMatchObject({
      catalog: 'postgres:a }\nname: ${b}',
      secrets: [{ secret: 'p@ss: "word" #1', scope: '${literal}' }],
    });
  });
});

describe('where settings come from', () => {
  test('the environment alone', () => {
    const env = {
      LAKEWAKE_LAKE: 'a.ducklake',
      LAKEWAKE_TO: 'kafka://b:1',
      LAKEWAKE_NAME: 'n',
      LAKEWAKE_HTTP_LISTEN: ':80',
    };
    expect(findSettings({}, env, scratchFolder())).toMatchObject({
      name: 'n',
      lake: { catalog: 'a.ducklake' },
      sinks: [{ type: 'kafka' }],
      http: { host: '0.0.0.0', port: 80 },
    });
    expect(findSettings({}, { LAKEWAKE_SETTINGS: SAMPLE }, scratchFolder()).tables![0].origin).toBe(
      'LAKEWAKE_SETTINGS:6',
    );
    expect(refusalOf(SAMPLE, { LAKEWAKE_LEASE: 'long' })).toMatch(/^LAKEWAKE_LEASE: lease: expected a duration/);
  });

  test('flags override variables, which override the file, and paths start where they were given', () => {
    const here = scratchFolder();
    mkdirSync(join(here, 'etc'));
    writeFileSync(join(here, 'etc/a.yaml'), SAMPLE);
    const env = { LAKEWAKE_CONFIG: 'etc/a.yaml', LAKEWAKE_NAME: 'other' };
    expect(findSettings({}, env, here)).toMatchObject({ name: 'other', lake: { baseFolder: join(here, 'etc') } });
    const mixed = findSettings({ config: 'etc/a.yaml', lake: 'b', to: 'm.duckdb' }, { LAKEWAKE_LAKE: 'c' }, here);
    expect(mixed).toMatchObject({
      name: 'shop',
      lake: { catalog: 'b', baseFolder: here },
      sinks: [{ type: 'duckdb' }],
    });
    expect(mixed.sinks[0].tables![1].excludeColumns).toEqual(['card_number']);
    expect(findSettings({ lake: 'b' }, env, here).sinks).toEqual([]);
    expect(() => findSettings({ sink: 'ap' }, env, here)).toThrow(/no sink named ap/);
    expect(() => findSettings({}, {}, here)).toThrow(/No lake is given/);
    expect(() => findSettings({ config: 'etc' }, {}, here)).toThrow(/is a folder/);
  });
});

describe("a target's name", () => {
  const namesOf = (targets: string[], here = '/') => new Set(targets.map((target) => parseTarget(target, here).name));

  test('is the same however a path is spelled, before and after the file exists', () => {
    const here = scratchFolder();
    symlinkSync(here, join(here, 'link'));
    const spellings = [
      'm.duckdb',
      './m.duckdb',
      'x/../m.duckdb',
      join(here, 'm.duckdb'),
      'link/m.duckdb',
      'duckdb:m.duckdb',
    ];
    const before = namesOf(spellings, here);
    writeFileSync(join(here, 'm.duckdb'), '');
    expect([...before]).toEqual([expect.stringMatching(/^m-[0-9a-f]{6}$/)]);
    expect(namesOf(spellings, here)).toEqual(before);
    expect(namesOf(['m.duckdb', 'other/m.duckdb'], here).size).toBe(2);
  });

  test('does not depend on credentials, and never changes', () => {
    const postgres = [
      'postgres://a:pw@DB:5432/shop',
      'postgres://a:p,[w@db/shop',
      'postgresql://b@db:5432/shop?sslmode=require',
      'postgres:host=db port=5432 dbname=shop',
    ];
    expect([...namesOf(postgres)]).toEqual(['postgres-shop-63e2b7']);
    expect([...namesOf(['kafka://a:9092,b:9092', 'kafka://b,a/'])]).toEqual(['kafka-08bde6']);
    expect([...namesOf(['postgres://a:1,B:2/shop', 'postgres://u@[::1]:5/shop', 'postgres://a,b/shop'])]).toEqual([
      'postgres-shop-1e8d77',
      'postgres-shop-291ca1',
      'postgres-shop-5ff441',
    ]);
    expect(namesOf(['postgres://db/shop', 'postgres://db2/shop', 'postgres://db:1/shop']).size).toBe(3);
  });

  test.each(['mysql://a:secret@b/c', 'kafka://a:secret@b:1', 'host=a password=secret', ':memory:', ''])(
    '%j is refused',
    (target) => {
      expect(() => parseTarget(target, '/')).toThrow(
        expect.objectContaining({ code: 'USAGE', message: expect.not.stringContaining('secret') }),
      );
    },
  );
});

test('a name may have letters that are written with combining marks', () => {
  expect(load(SAMPLE.replace('shop', 'दुकान')).name).toBe('दुकान');
});
