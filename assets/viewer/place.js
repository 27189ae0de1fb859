/** All that the page shows is in its address, so that a link can be shared. */
const NAMES = ['commit', 'table', 'part', 'kind', 'page', 'row'];

export function currentPlace() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(NAMES.map((name) => [name, parameters.get(name) ?? undefined]));
}

export function linkTo(place) {
  return `#${new URLSearchParams(NAMES.flatMap((name) => (place[name] === undefined ? [] : [[name, place[name]]])))}`;
}

export function go(place, { replace = false } = {}) {
  if (replace) location.replace(linkTo(place));
  else location.hash = linkTo(place);
}
