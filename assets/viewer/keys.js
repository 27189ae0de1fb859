import { byId, within } from './dom.js';

/** @param {number} by */
function moveAmongRows(by) {
  const links = /** @type {HTMLElement[]} */ ([...byId('commit').querySelectorAll('.more a')]);
  links[by ? links.findIndex((link) => link === document.activeElement) + by : 0]?.focus();
}

/** @param {(by: number) => unknown} step Opens the next older commit, or with -1 the next newer. */
export function setUpKeys(step) {
  addEventListener('keydown', (event) => {
    const { key } = event;
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.metaKey || (event.ctrlKey && !event.altKey) || byId('history').open) return;
    if (target.matches('input, select')) {
      if (key !== 'Escape') return;
      // A search box would also empty itself.
      event.preventDefault();
      return target.blur();
    }
    /** @param {number} by */
    const arrow = (by) =>
      (target.closest('.grid') && (() => moveAmongRows(by))) || (target.closest('.commits') && (() => step(by)));
    const action = {
      j: () => step(1),
      k: () => step(-1),
      ArrowDown: arrow(1),
      ArrowUp: arrow(-1),
      '[': () => within(document, 'a[rel=prev]')?.click(),
      ']': () => within(document, 'a[rel=next]')?.click(),
      r: () => moveAmongRows(0),
      f: () => within(document, '.filters input')?.focus(),
      '/': () => byId('query').select(),
    }[key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
