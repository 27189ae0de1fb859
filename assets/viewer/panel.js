/** @import { Failure } from './api.js' */
/** @import { Child } from './dom.js' */
/** @import { Place } from './place.js' */
import { byId, failure, fill, within } from './dom.js';
import { settle } from './grid.js';
import { linkTo } from './place.js';

/**
 * @typedef {object} View
 * @property {(place: Place) => Child | undefined} placeholder What shows at once, unless the last content may stay.
 * @property {(place: Place) => Promise<Child>} contentOf
 */

/** The middle of the page, which shows a commit or a table. */
export class Panel {
  #element = byId('commit');
  /** @type {string | undefined} */
  #wantedLink;
  /** @type {string | undefined} The address of the rows on show, less its page. */
  #shownRows;
  #turn = Promise.resolve();

  get hasPassingFailure() {
    return !this.#element.ariaBusy && !!within(this.#element, '.passing');
  }

  /** The next `show` asks again, even for the same place. */
  forget() {
    this.#wantedLink = undefined;
  }

  /** @param {Failure} error */
  failIfEmpty(error) {
    if (!this.#wantedLink) fill(this.#element, failure(error));
  }

  /**
   * @param {Place} place
   * @param {View} view
   */
  show(place, view) {
    const link = linkTo(place);
    if (link === this.#wantedLink) return;
    this.#wantedLink = link;
    this.#element.ariaBusy = 'true';
    const placeholder = view.placeholder(place);
    if (placeholder) fill(this.#element, placeholder);
    // One question at a time, so that running down the list leaves the server no queue of commits passed over.
    this.#turn = this.#turn.then(async () => {
      if (link !== this.#wantedLink) return;
      const content = await view.contentOf(place).catch(failure);
      if (link !== this.#wantedLink) return;
      const rows = JSON.stringify({ ...place, page: undefined });
      const scrollLeft = rows === this.#shownRows ? within(this.#element, '.grid')?.scrollLeft : undefined;
      this.#shownRows = rows;
      this.#element.ariaBusy = null;
      fill(this.#element, content);
      const grid = within(this.#element, '.grid');
      if (grid) settle(grid, scrollLeft);
    });
  }
}
