/** What the list at the side shows. It stays as it is through every link that does not say otherwise. */
const SIDE = /** @type {const} */ (['side', 'q', 'author', 'touching']);
/** A commit or, without one, a table, and which of its rows. */
const MAIN = /** @type {const} */ ([
  'commit',
  'table',
  'part',
  'kind',
  'column',
  'value',
  'where',
  'only',
  'everywhere',
  'removed',
  'page',
]);
/** All that the page shows is in its address, so that a link can be shared. */
const NAMES = /** @type {const} */ ([...MAIN, 'row', 'field', ...SIDE]);

/**
 * @typedef {Partial<Record<(typeof NAMES)[number], string>>} Place As read from the address.
 * @typedef {Partial<Record<keyof Place, string | number>>} Destination
 */

/**
 * @param {readonly (keyof Place)[]} names
 * @returns {Place}
 */
export function currentPlace(names = NAMES) {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(names.map((name) => [name, parameters.get(name) ?? undefined]));
}

export const mainPlace = () => currentPlace(MAIN);

/** @param {Destination} destination */
export function linkTo(destination) {
  const place = { ...currentPlace(SIDE), ...destination };
  return `#${new URLSearchParams(NAMES.flatMap((name) => (place[name] === undefined ? [] : [[name, String(place[name])]])))}`;
}

/** @param {Destination} place */
export function go(place, { replace = false } = {}) {
  if (replace) location.replace(linkTo(place));
  else location.hash = linkTo(place);
}

/**
 * A part of the address that is JSON. Undefined if it is not.
 * @param {string | undefined} text
 * @returns {any}
 */
export function parsed(text) {
  try {
    return JSON.parse(text ?? '') ?? undefined;
  } catch {
    return undefined;
  }
}
