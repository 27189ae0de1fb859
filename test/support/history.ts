import { readdirSync, readFileSync } from 'node:fs';
import type { TableRule } from '../../src/shape/rules.js';
import type { CatalogKind } from './lake.js';
import { scale } from './scale.js';

export interface Counts {
  c: number;
  u: number;
  d: number;
}

export interface HistoryLine {
  sql: string;
  bySecondWriter: boolean;
  /** The live reader does not sync after it. */
  unseen: boolean;
  marks: Counts;
}

/** A short life of a lake. test/histories/README.md gives the notation. */
export interface History {
  name: string;
  text: string;
  lines: HistoryLine[];
  attach: string | undefined;
  rules: TableRule[];
  hasKey: boolean;
  /** Whether the lines say which events they give. A generated history does not, and its statements may fail. */
  isMarked: boolean;
  lateFinalStateOnly: boolean;
  /** Whether it has DuckDB 1.5 write deletion vectors, which can lose the date of a delete. */
  mayLoseDates: boolean;
}

export function parseHistory(name: string, text: string): History {
  const header = (key: string) => new RegExp(`^-- ${key}: (.*)$`, 'm').exec(text)?.[1];
  const lines = text
    .split('\n')
    .filter((line) => line.trim() && !line.startsWith('--'))
    .map((line) => {
      const [, sql, marks = ''] = /^(.*;)(?: -- ((?:[cud]=\d+ ?)+))?$/.exec(line)!;
      const count = (op: string) => Number(new RegExp(`${op}=(\\d+)`).exec(marks)?.[1] ?? 0);
      return {
        sql,
        bySecondWriter: line.includes('/* second writer */'),
        unseen: line.includes('/* unseen */'),
        marks: { c: count('c'), u: count('u'), d: count('d') },
      };
    });
  const hasKey = header('key') !== 'none';
  return {
    name,
    text,
    lines,
    attach: header('attach'),
    rules: [{ match: '*.*', key: hasKey ? ['id'] : undefined }],
    hasKey,
    isMarked: header('marks') !== 'none',
    mayLoseDates: text.includes('write_deletion_vectors'),
    lateFinalStateOnly: header('late') === 'final state only',
  };
}

export function loadHistories() {
  const folder = new URL('../histories/', import.meta.url);
  return readdirSync(folder)
    .filter((name) => name.endsWith('.sql'))
    .map((name) => parseHistory(name.slice(0, -4), readFileSync(new URL(name, folder), 'utf8')));
}

/** SQLite lets no second writer commit while the first has a transaction open. */
export function canPlay(history: History, kind: CatalogKind) {
  return !kind.startsWith('sqlite') || !history.lines.some((line) => line.bySecondWriter);
}

/** The histories for a catalog. A long run plays them all, and a short one every `of`-th, from the `first`. */
export function historiesFor(kind: CatalogKind, { first = 0, of = 1 } = {}) {
  return loadHistories().filter((history, index) => canPlay(history, kind) && (index - first) % scale(of, 1) === 0);
}
