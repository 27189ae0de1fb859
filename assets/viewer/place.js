/** All that the page shows is in its address, so that a link can be shared. */
const NAMES = /** @type {const} */ (['commit', 'table', 'part', 'kind', 'page', 'row']);

/**
 * @typedef {Partial<Record<(typeof NAMES)[number], string>>} Place As read from the address.
 * @typedef {Partial<Record<keyof Place, string | number>>} Destination
 */

/** @returns {Place} */
export function currentPlace() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(NAMES.map((name) => [name, parameters.get(name) ?? undefined]));
}

/** @param {Destination} place */
export function linkTo(place) {
  return `#${new URLSearchParams(NAMES.flatMap((name) => (place[name] === undefined ? [] : [[name, String(place[name])]])))}`;
}

/** @param {Destination} place */
export function go(place, { replace = false } = {}) {
  if (replace) location.replace(linkTo(place));
  else location.hash = linkTo(place);
}
