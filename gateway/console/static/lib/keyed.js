// A list that is refreshed in place, so that what stays keeps its focus, selection and typed text.

/**
 * Gives `show(items)`. `create(item)` gives `{element, update(item), retire()}`; `update` runs when the item has changed.
 * A row whose item is gone is removed, unless it has `retire`, which then does that itself.
 * @template T
 * @param {Element} container
 * @param {(item: T) => string | number} keyOf
 * @param {(item: T) => {element: Element, update: (item: T) => unknown, retire?: () => unknown}} create
 * @returns {(items: T[]) => void}
 */
export function keyed(container, keyOf, create) {
  let rows = new Map();
  return (items) => {
    const earlier = rows;
    rows = new Map(items.map((item) => [keyOf(item), earlier.get(keyOf(item)) ?? create(item)]));
    for (const [key, row] of earlier) if (!rows.has(key)) row.retire ? row.retire() : row.element.remove();
    let previous = null;
    for (const item of items) {
      const row = rows.get(keyOf(item));
      const [before, now] = [row.shown, JSON.stringify(item)];
      row.shown = now;
      if (before !== now) row.update(item);
      if (!earlier.has(keyOf(item))) previous ? previous.after(row.element) : container.prepend(row.element);
      previous = row.element;
    }
  };
}
