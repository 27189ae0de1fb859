import { statSync } from 'node:fs';
import { readTextFile } from './text-file.js';

/** The files that `${file:…}` has named, each with its text as last read. */
export class ReferencedFiles {
  readonly #texts = new Map<string, string>();
  readonly #stamps = new Map<string, string>();

  get isEmpty(): boolean {
    return this.#texts.size === 0;
  }

  textOf(path: string): string {
    const text = this.#texts.get(path) ?? withoutLineEnd(readTextFile(path));
    this.#texts.set(path, text);
    return text;
  }

  /** Reads them again, and says whether any has changed. One that is missing or empty is taken to be half replaced. */
  refresh(): boolean {
    let hasChanged = false;
    for (const [path, old] of this.#texts) {
      const text = this.#readAgain(path);
      if (!text || text === old) continue;
      this.#texts.set(path, text);
      hasChanged = true;
    }
    return hasChanged;
  }

  #readAgain(path: string): string | undefined {
    try {
      const stats = statSync(path);
      const stamp = [stats.ino, stats.size, stats.ctimeMs].join();
      // A pipe gives its text only once, and would then block.
      if (!stats.isFile() || stamp === this.#stamps.get(path)) return undefined;
      const text = withoutLineEnd(readTextFile(path));
      this.#stamps.set(path, stamp);
      return text;
    } catch {
      return undefined;
    }
  }
}

function withoutLineEnd(text: string): string {
  return text.replace(/[\r\n]+$/, '');
}
