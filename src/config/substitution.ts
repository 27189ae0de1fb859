import { resolvePath } from '../util/local-path.js';
import type { ReferencedFiles } from './referenced-files.js';
import { whyUnreadable } from './text-file.js';

export interface Surroundings {
  env: NodeJS.ProcessEnv;
  /** What relative paths are relative to. */
  baseFolder: string;
  files: ReferencedFiles;
}

/** `$${` for a literal `${`, a reference whose default may hold another, or one that is never closed. */
const REFERENCE = /\$\$\{(?:[\w:./-]*\})?|\$\{(?:\$\{[^{}\n]*\}|[^{}\n])*\}|\$\{/g;
const PLACEHOLDER = /\u{F0000}(\d+)\u{F0001}/gu;

export class BadReference extends Error {}

/**
 * Fills in `${VAR}`, `${VAR:-default}` and `${file:PATH}`. References are hidden from the YAML parser and filled in
 * afterwards, so that they need no quotes inside `[…]`, count for nothing in a comment, and never become YAML.
 */
export class Substitution {
  readonly #references: string[] = [];

  constructor(private readonly surroundings: Surroundings) {}

  hide(text: string): string {
    return text.replace(REFERENCE, (reference) => `\u{F0000}${this.#references.push(reference) - 1}\u{F0001}`);
  }

  /** Undefined for a lone `${VAR:-}` that gives nothing, which leaves the setting out. */
  fill(hidden: string): string | undefined {
    const referenceAt = (index: string): string => this.#references[Number(index)] ?? '';
    const filled = hidden.replace(PLACEHOLDER, (_, index: string) => this.#valueOf(referenceAt(index)));
    const written = hidden.replace(PLACEHOLDER, (_, index: string) => referenceAt(index));
    return filled === '' && written.endsWith(':-}') ? undefined : filled;
  }

  #valueOf(reference: string): string {
    if (reference.startsWith('$$')) return reference.slice(1);
    const inner = (text: string): string => text.replace(REFERENCE, (nested) => this.#valueOf(nested));
    const [, path] = /^\$\{file:(?!-)(.+)\}$/.exec(reference) ?? [];
    if (path) return this.#fileText(resolvePath(inner(path.trim()), this.surroundings.baseFolder));
    const [, name, fallback] = /^\$\{\s*([A-Za-z_]\w*)\s*(?::-(.*))?\}$/.exec(reference) ?? [];
    if (!name) throw new BadReference('expected ${VAR}, ${VAR:-default} or ${file:PATH}. Write $${ for a literal ${.');
    const value = this.surroundings.env[name];
    if (fallback !== undefined) return value || inner(fallback);
    if (value === undefined) throw new BadReference(`the environment variable ${name} is not set.`);
    return value;
  }

  #fileText(path: string): string {
    try {
      return this.surroundings.files.textOf(path);
    } catch (error) {
      throw new BadReference(`the file ${path} ${whyUnreadable(error)}.`);
    }
  }
}
