/** @import { Failure } from './api.js' */

/**
 * @typedef {Node | string | false | null | undefined | Children} Child
 * @typedef {Child[]} Children Named, because JSDoc refuses the direct recursion.
 * @typedef {string | number | false | undefined | ((event: Event) => unknown) | Record<string, string>} Attribute
 *   A function is a listener, and an object is the style.
 * @typedef {Record<string, HTMLElement> & { history: HTMLDialogElement, query: HTMLInputElement }} ElementsById
 */

/**
 * Makes an element. Text only ever goes in as text nodes, so nothing from the lake is parsed as markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, Attribute>} attributes
 * @param {...Child} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name.slice(2), value);
    else if (typeof value === 'object') Object.entries(value).forEach((entry) => element.style.setProperty(...entry));
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...present(children));
  return element;
}

/**
 * @param {Child[]} children
 * @returns {(Node | string)[]}
 */
function present(children) {
  return children
    .flatMap((child) => (Array.isArray(child) ? present(child) : child))
    .filter((child) => child !== false && child !== null && child !== undefined);
}

/**
 * Replaces an element's children. The focus stays on the one with the same `data-focus`.
 * @param {HTMLElement} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement?.getAttribute('data-focus');
  parent.replaceChildren(...present(children));
  if (focused) within(parent, `[data-focus="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

/**
 * Never null, since index.html has every id that is asked for.
 * @template {string} Id
 * @param {Id} id
 */
export const byId = (id) => /** @type {ElementsById[Id]} */ (document.getElementById(id));

/** @type {(parent: ParentNode, selector: string) => HTMLElement | null} */
export const within = (parent, selector) => parent.querySelector(selector);

/**
 * @param {string} title
 * @param {Child} detail
 * @param {Record<string, Attribute>} attributes
 */
export function notice(title, detail, attributes = {}) {
  return el('p', { class: 'notice', ...attributes }, el('strong', {}, title), detail);
}

/** @param {string} title */
export const waiting = (title) => notice(title, '', { class: 'notice waiting' });

/**
 * One that may pass is marked, so that it is tried again.
 * @param {Failure} error
 */
export const failure = ({ message, remedy, isPassing }) =>
  notice(message, remedy, { role: 'alert', class: isPassing ? 'notice passing' : 'notice' });

/**
 * A filter in force, with a link that takes it away.
 * @param {string} text
 * @param {string} href
 */
export const chip = (text, href) =>
  el('a', { class: 'chip', href, title: 'Remove this filter', 'data-focus': `chip ${text}` }, el('bdi', {}, text));
