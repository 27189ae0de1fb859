/** @import { ListedTable } from '../../src/viewer/lists.js' */
import { ask } from './api.js';
import { tableName } from './format.js';

/** The tables that the lake has now. They are asked for once, and again when one has come, gone or changed. */
export class Tables {
  /** @type {Promise<ListedTable[]> | undefined} */
  #all;

  forget() {
    this.#all = undefined;
  }

  all() {
    return (this.#all ??= ask('tables').catch((error) => {
      this.forget();
      throw error;
    }));
  }

  /**
   * Two tables can share a name, since its parts may hold dots. `part` tells which is meant.
   * @param {string | undefined} name
   * @param {string} [part]
   */
  async named(name, part) {
    const found = (await this.all()).filter((table) => tableName(table) === name)[Number(part ?? 0)];
    if (found) return found;
    throw Object.assign(new Error(`The lake has no table ${name} now.`), {
      remedy: 'Search for its name to see its commits.',
    });
  }
}
