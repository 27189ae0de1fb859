/** Makes an element. Text only ever goes in as text nodes, so nothing from the lake is parsed as markup. */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name.slice(2), value);
    else if (name === 'style') Object.entries(value).forEach((entry) => element.style.setProperty(...entry));
    else if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child !== false && child !== null && child !== undefined);
}

/** Replaces an element's children. The focus stays on the one with the same `data-focus`. */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.focus;
  parent.replaceChildren(...present(children));
  if (focused) parent.querySelector(`[data-focus="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

export const byId = (id) => document.getElementById(id);

export function notice(title, detail, attributes = {}) {
  return el('p', { class: 'notice', ...attributes }, el('strong', {}, title), detail);
}

export const waiting = (title) => notice(title, '', { class: 'notice waiting' });

export const failure = (error) => notice(error.message, error.remedy, { role: 'alert' });
