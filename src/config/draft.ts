import { LakewakeError } from '../errors/error.js';

export type Path = readonly PropertyKey[];

export interface Problem {
  path: Path;
  message: string;
}

type Tree = Record<PropertyKey, unknown>;

const PROBLEMS_SHOWN = 10;

/** Unchecked settings in the file's shape, with where each came from. */
export class Draft {
  readonly values: Tree = {};
  readonly #origins = new Map<string, string>();

  constructor(origin: string) {
    this.noteOrigin([], origin);
  }

  noteOrigin(path: Path, origin: string): void {
    this.#origins.set(path.join('\0'), origin);
  }

  /** Such as `lakewake.yaml:12` or `--to`. For a setting that is missing, the place of what should hold it. */
  originOf(path: Path): string {
    return this.#origins.get(path.join('\0')) ?? this.originOf(path.slice(0, -1));
  }

  get(path: Path): unknown {
    return path.reduce<unknown>((value, key) => {
      // One item may stand for a list of it.
      if (key === 0 && !Array.isArray(value)) return value;
      return isTree(value) && Object.hasOwn(value, key) ? value[key] : undefined;
    }, this.values);
  }

  set(path: Path, value: unknown, origin?: string): void {
    let parent = this.values;
    let last = path[0]!;
    for (const key of path.slice(1)) {
      if (key === 0 && !Array.isArray(parent[last])) continue;
      if (!isTree(parent[last])) parent[last] = {};
      parent = parent[last] as Tree;
      last = key;
    }
    parent[last] = value;
    if (origin === undefined) return;
    for (const known of this.#origins.keys()) if (known.startsWith(`${path.join('\0')}\0`)) this.#origins.delete(known);
    this.noteOrigin(path, origin);
  }

  /** One error for all the problems, each on a line that names its place. */
  refuse(problems: readonly Problem[]): LakewakeError {
    const lines = problems
      .map(({ path, message }) => `${this.originOf(path)}: ${path.length ? `${formatPath(path)}: ` : ''}${message}`)
      .sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
    const hidden = lines.splice(PROBLEMS_SHOWN).length;
    return new LakewakeError('SETTINGS_INVALID', [...lines, ...(hidden ? [`And ${hidden} more.`] : [])].join('\n'));
  }
}

export function isTree(value: unknown): value is Tree {
  return typeof value === 'object' && value !== null;
}

function formatPath(path: Path): string {
  return path
    .map((key, index) => (typeof key === 'number' ? `[${key}]` : `${index ? '.' : ''}${String(key)}`))
    .join('');
}
