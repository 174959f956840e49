// Bar charts. Widths are percentages, so the text keeps its size on any screen.

import { h, svg } from "./dom.js";

/** @typedef {(value: number) => string} Format */
/** @typedef {{name: string, values: number[]}} Series */

const [TOP, BASE, COLOURS, LEADERS] = [22, 200, 5, 8];
/** @param {number} share */
const percent = (share) => `${100 * share}%`;
/** @param {number[]} values */
export const sum = (values) => values.reduce((all, value) => all + value, 0);

/**
 * The top of an axis: a round number that leaves room above `most`.
 * @param {number} most
 */
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(most || 1));
  return power * ([2, 4, 6, 8, 10].find((factor) => factor * power >= most) ?? 10);
}

/**
 * A column for each label, with the largest few series stacked in it, and the rest as one.
 * @param {string} title
 * @param {string[]} labels
 * @param {Series[]} all Each has a value for each label.
 * @param {Format} format
 */
export function columns(title, labels, all, format) {
  const series = all.toSorted((a, b) => sum(b.values) - sum(a.values));
  /** @type {(some: Series[]) => number[]} */
  const added = (some) => labels.map((_, n) => sum(some.map(({ values }) => values[n])));
  const rest = series.length > COLOURS + 1 ? series.splice(COLOURS) : [];
  if (rest.length) series.push({ name: `${rest.length} more`, values: added(rest) });
  const [totals, step] = [added(series), 1 / labels.length];
  const most = Math.max(...totals);
  const [top, width] = [ceiling(most), Math.min(0.72 * step, 0.08)];
  const bars = labels.map((label, n) => {
    let y = BASE;
    return series.map(({ name, values }, colour) => {
      if (!values[n]) return null;
      const height = Math.max(1, ((BASE - TOP) * values[n]) / top);
      y -= height;
      const place = { x: percent((n + 0.5) * step - width / 2), width: percent(width), y, height };
      return svg(`rect.bar.series-${colour}`, place, svg("title", `${label}, ${name}: ${format(values[n])}`));
    });
  });
  const summary = `${title}. The highest is ${format(most)}, for ${labels[totals.indexOf(most)]}.`;
  return h(
    ".stack",
    svg(
      "svg.chart",
      { height: BASE + 22, role: "img", "aria-label": summary },
      [TOP, (TOP + BASE) / 2, BASE].map((y) => svg("line", { x2: "100%", y1: y, y2: y })),
      bars,
      svg("text", { y: TOP - 6 }, format(top)),
      svg("text", { y: (TOP + BASE) / 2 - 6 }, format(top / 2)),
      labels.length > 1 && svg("text", { y: BASE + 18 }, labels[0]),
      labels.length % 2 === 1 &&
        svg("text", { x: "50%", y: BASE + 18, "text-anchor": "middle" }, labels[(labels.length - 1) / 2]),
      labels.length > 1 && svg("text", { x: "100%", y: BASE + 18, "text-anchor": "end" }, labels.at(-1)),
    ),
    h(
      ".row.soft.legend",
      series.map(({ name }, colour) => h(`span.series-${colour}`, name)),
    ),
  );
}

/**
 * The largest few, and the rest as one.
 * @param {Array<{label: Node | string, value: number}>} items
 * @param {Format} format
 */
export function ranking(items, format) {
  const sorted = items.toSorted((a, b) => b.value - a.value);
  const rest = sorted.splice(LEADERS);
  if (rest.length) sorted.push({ label: `${rest.length} more`, value: sum(rest.map(({ value }) => value)) });
  const most = Math.max(...sorted.map(({ value }) => value)) || 1;
  /** @type {(kind: string, share: number) => SVGElement} */
  const bar = (kind, share) => svg(`rect.${kind}`, { width: percent(share), height: 8, rx: 4 });
  return sorted.map(({ label, value }) =>
    h(
      "div",
      h(".row.spread", h("span", label), h("span.soft.amount", format(value))),
      svg("svg.chart", { height: 8, "aria-hidden": "true" }, bar("track", 1), bar("bar", value / most)),
    ),
  );
}
